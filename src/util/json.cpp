#include "util/json.hpp"

#include "util/error.hpp"
#include "util/file.hpp"

#include <cmath>
#include <utility>

namespace armdyno {
namespace {

// The parser copes with any depth, but copying or printing the result recurses.
bool nests_too_deeply(std::string_view text) {
  int depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size() && depth <= k_max_json_depth; ++i) {
    const char letter = text[i];
    if (letter == '"') {
      in_string = !in_string;
    } else if (in_string) {
      i += letter == '\\' ? 1 : 0;
    } else if (letter == '[' || letter == '{') {
      ++depth;
    } else if (letter == ']' || letter == '}') {
      --depth;
    }
  }
  return depth > k_max_json_depth;
}

} // namespace

void require_whole_number(const Json& json, int64_t least, uint64_t most) {
  bool fits = true; // The library itself refuses what is no number.
  if (const auto* natural = json.is_number_unsigned() ? json.get_ptr<const uint64_t*>() : nullptr) {
    fits = *natural <= most;
  } else if (const auto* integer = json.get_ptr<const int64_t*>()) {
    fits = *integer >= least && std::cmp_less_equal(*integer, most);
  } else if (const auto* real = json.get_ptr<const double*>()) {
    fits = *real == std::trunc(*real) && *real >= static_cast<double>(least) && *real < static_cast<double>(most) + 1;
  }
  if (!fits) {
    throw Json::out_of_range::create(
        406, fmt::format("{} is not a whole number from {} to {}", json.dump(), least, most), &json);
  }
}

Json parse_json(std::string_view text, std::string_view source) {
  if (nests_too_deeply(text)) {
    throw InputError(fmt::format("{} nests deeper than {} levels", source, k_max_json_depth),
                     "Check that it is the right file.");
  }
  try {
    return Json::parse(text);
  } catch (const Json::exception& error) {
    const std::string_view detail = error.what();
    throw InputError(fmt::format("{} is not valid JSON:{}", source, detail.substr(detail.find(']') + 1, 300)),
                     "Correct it and save it as UTF-8, or fetch it again if it was cut short.");
  }
}

Json read_json_file(const std::filesystem::path& path) {
  return parse_json(read_file(path), path.string());
}

std::string json_line(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace) + '\n';
}

std::string json_document(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

} // namespace armdyno
