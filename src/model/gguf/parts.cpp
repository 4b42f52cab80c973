#include "model/gguf/parts.hpp"

#include "util/error.hpp"
#include "util/file.hpp"
#include "util/text.hpp"

#include <algorithm>
#include <set>

namespace armdyno {
namespace {

constexpr std::string_view k_split_suffix_shape = "-00001-of-00002.gguf";

// The number of parts that the name states, or 0.
int part_count(std::string_view name) {
  if (name.size() <= k_split_suffix_shape.size()) {
    return 0;
  }
  const auto suffix = name.substr(name.size() - k_split_suffix_shape.size());
  const bool fits = std::ranges::equal(suffix, k_split_suffix_shape, [](char letter, char shape) {
    return shape >= '0' && shape <= '9' ? letter >= '0' && letter <= '9' : letter == shape;
  });
  return fits ? *parse_number<int>(split(split(suffix, '-')[3], '.')[0]) : 0;
}

void check_is_part(const GgufHeader& header, const fs::path& path, int part, int parts) {
  const int stated_part = header.count("split.no").value_or(0);
  const int stated_parts = std::max(header.count("split.count").value_or(1), 1);
  if (stated_part != part || stated_parts != parts) {
    throw InputError(
        fmt::format("{} is part {} of {}, which its name does not say", path.string(), stated_part + 1L, stated_parts),
        "Keep the parts in one folder, under their original names, such as model-00001-of-00002.gguf.");
  }
}

} // namespace

std::string gguf_stem(const std::string& name) {
  return part_count(name) > 0 ? name.substr(0, name.size() - k_split_suffix_shape.size())
                              : fs::path(name).stem().string();
}

std::vector<std::string> gguf_parts(const std::string& name) {
  const int count = part_count(name);
  std::vector<std::string> parts;
  for (int part = 1; part <= count; ++part) {
    parts.push_back(fmt::format("{}-{:05}-of-{:05}.gguf", gguf_stem(name), part, count));
  }
  return parts.empty() ? std::vector{name} : parts;
}

std::vector<GgufHeader> read_parts(const std::vector<fs::path>& files) {
  std::vector<GgufHeader> headers;
  std::set<std::string> names;
  int tensors = 0;
  for (int part = 0; part < std::ssize(files); ++part) {
    if (!fs::exists(files[part])) {
      throw InputError(files[part].string() + " is missing", "Download or copy every part of the model.");
    }
    check_is_part(headers.emplace_back(files[part]), files[part], part, static_cast<int>(files.size()));
    for (const GgufTensor& tensor : headers.back().tensors()) {
      names.insert(tensor.name);
      ++tensors;
    }
  }
  if (std::ssize(names) != tensors || headers.at(0).count("split.tensors.count").value_or(tensors) != tensors) {
    throw InputError(fmt::format("the parts of {} do not add up to one model", files[0].string()),
                     "Download or copy all of the parts again.");
  }
  return headers;
}

} // namespace armdyno
