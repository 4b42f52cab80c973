#include "model/convert/safetensors.hpp"

#include "model/gguf/header.hpp"
#include "model/source/json_section.hpp"
#include "model/source/stand_ins.hpp"
#include "util/byte_reader.hpp"
#include "util/json.hpp"
#include "util/units.hpp"

namespace armdyno {
namespace {

constexpr const char* k_remedy = "Delete the file, and download or copy it again.";

std::optional<ggml_type> float_type(std::string_view dtype) {
  if (dtype == "F32") {
    return GGML_TYPE_F32;
  }
  if (dtype == "F16") {
    return GGML_TYPE_F16;
  }
  return dtype == "BF16" ? std::optional(GGML_TYPE_BF16) : std::nullopt;
}

std::vector<int64_t> sizes(const JsonSection& entry, const std::string& key) {
  const auto is_size = [](const Json& item) { return item.is_number_unsigned() && item.get<uint64_t>() <= INT64_MAX; };
  const Json* list = entry.find(key);
  if (list == nullptr || !list->is_array() || !std::all_of(list->begin(), list->end(), is_size)) {
    entry.refuse(key, "a list of sizes");
  }
  return list->get<std::vector<int64_t>>();
}

bool fills(const StoredTensor& tensor, int64_t bytes) {
  auto needed = static_cast<int64_t>(ggml_type_size(*tensor.type));
  for (const int64_t size : tensor.shape) {
    if (__builtin_mul_overflow(needed, size, &needed)) {
      return false;
    }
  }
  return needed == bytes;
}

std::string_view take_header(ByteReader& reader, const std::string& source) {
  const auto length = reader.read<uint64_t>();
  if (reader.slice(reader.position(), 1) != "{") {
    throw InputError(source + " is not a safetensors file", k_remedy);
  }
  if (length > k_max_safetensors_header_bytes) {
    throw InputError(fmt::format("{} is damaged: its header claims {}, and the limit is {}", source,
                                 format_bytes(length), format_bytes(k_max_safetensors_header_bytes)),
                     k_remedy);
  }
  return reader.take(length);
}

} // namespace

bool holds_safetensors_header(std::string_view start) {
  if (start.size() <= sizeof(uint64_t)) {
    return false;
  }
  ByteReader reader(start, "");
  const auto length = reader.read<uint64_t>();
  return length <= reader.remaining() || length > k_max_safetensors_header_bytes;
}

std::vector<StoredTensor> parse_safetensors_header(std::string_view start, const std::string& source) {
  refuse_stand_in(start, source);
  ByteReader reader(start, source);
  const JsonSection header(take_header(reader, source), source);
  if (header.json().size() > k_max_tensors) {
    throw InputError(fmt::format("{} has more tensors than the limit of {}", source, k_max_tensors),
                     "Check that it is the right file.");
  }
  std::vector<StoredTensor> tensors;
  for (const std::string& name : header.keys()) {
    if (name == "__metadata__") {
      continue;
    }
    const JsonSection entry = header.section(name);
    const auto range = sizes(entry, "data_offsets");
    if (range.size() != 2 || range[0] > range[1]) {
      entry.refuse("data_offsets", "a start and an end");
    }
    const std::string dtype = entry.text("dtype").value_or("");
    tensors.push_back({name, dtype, float_type(dtype), sizes(entry, "shape"), reader.position() + range[0],
                       static_cast<uint64_t>(range[1] - range[0])});
    if (tensors.back().type && !fills(tensors.back(), range[1] - range[0])) {
      throw InputError(fmt::format("{} is damaged: the shape of {} does not match its size", source, name), k_remedy);
    }
  }
  return tensors;
}

std::vector<StoredTensor> parse_safetensors(std::string_view bytes, const std::string& source) {
  std::vector<StoredTensor> tensors = parse_safetensors_header(bytes, source);
  for (const StoredTensor& tensor : tensors) {
    if (tensor.offset + tensor.bytes > bytes.size()) {
      throw InputError(fmt::format("{} is cut short: it ends after {}, before the end of {}", source,
                                   format_bytes(bytes.size()), tensor.name),
                       k_remedy);
    }
  }
  return tensors;
}

} // namespace armdyno
