#include "model/gguf/header.hpp"

#include "model/llama_model.hpp"
#include "model/source/stand_ins.hpp"
#include "util/byte_reader.hpp"
#include "util/file.hpp"
#include "util/text.hpp"
#include "util/units.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

namespace armdyno {
namespace {

[[noreturn]] void refuse_damaged(const std::string& source, std::string_view reason) {
  throw InputError(fmt::format("{} is cut short or damaged: {}", source, reason), "Download or copy the file again.");
}

void check_start(std::string_view bytes, const std::string& source) {
  refuse_stand_in(bytes, source);
  if (!bytes.starts_with(GGUF_MAGIC)) {
    throw InputError(source + " is not a GGUF file", "Give a .gguf file, a Hugging Face model folder or a hub id.");
  }
  ByteReader reader(bytes, source);
  reader.seek(sizeof(uint32_t));
  if (const auto version = reader.read<uint32_t>(); version < 2 || version > GGUF_VERSION) {
    throw InputError(fmt::format("{} is a GGUF of version {}, which llama.cpp does not read", source, version),
                     "Convert it again from the original model.");
  }
  const auto tensors = reader.read<uint64_t>();
  const auto keys = reader.read<uint64_t>();
  if (tensors > k_max_tensors || keys > k_max_gguf_keys) {
    refuse_damaged(source, fmt::format("it lists {} tensors and {} keys, and the limits are {} and {}", tensors, keys,
                                       k_max_tensors, k_max_gguf_keys));
  }
}

// ggml's first complaint is the most exact one.
std::string first_logged_error() {
  const std::string errors = take_llama_errors();
  const std::string first = errors.substr(0, errors.find("; "));
  const size_t after_function = first.find(": ");
  return printable(after_function == std::string::npos ? first : first.substr(after_function + 2, 200));
}

// ggml fails on a sound file with such a type as it does on a damaged one, and only its words tell them apart.
void refuse_foreign_type(const std::string& source, const std::string& complaint) {
  const auto number_after = [&](std::string_view phrase) {
    const size_t start = complaint.find(phrase);
    return start == std::string::npos ? -1 : std::strtol(&complaint[start + phrase.size()], nullptr, 10);
  };
  constexpr long largest_plausible_type = 1023;
  if (const long type = number_after("invalid ggml type "); type >= 0 && type <= largest_plausible_type) {
    throw InputError(fmt::format("{} holds tensors of type {}, which this llama.cpp does not know", source, type),
                     "It was made by a fork or a newer llama.cpp: use a stock type.");
  }
  const std::map<long, std::string_view> withdrawn{{4, "Q4_2"},        {5, "Q4_3"},       {31, "Q4_0_4_4"},
                                                   {32, "Q4_0_4_8"},   {33, "Q4_0_8_8"},  {36, "IQ4_NL_4_4"},
                                                   {37, "IQ4_NL_4_8"}, {38, "IQ4_NL_8_8"}};
  if (const auto type = withdrawn.find(number_after("' of type ")); type != withdrawn.end()) {
    throw InputError(
        fmt::format("{} holds tensors of the type {}, which llama.cpp has withdrawn", source, type->second),
        fmt::format("Use the {} file of the same model: llama.cpp now repacks it as it loads.",
                    type->second.starts_with("IQ") ? "IQ4_NL" : "Q4_0"));
  }
}

template <typename T> std::optional<int> count_at(const void* values, size_t index) {
  const T value = static_cast<const T*>(values)[index];
  return std::cmp_greater_equal(value, 0) && std::in_range<int>(value) ? std::optional<int>(value) : std::nullopt;
}

} // namespace

GgufHeader::GgufHeader(std::string_view bytes, const std::string& source) : m_file_bytes(bytes.size()) {
  check_start(bytes, source);
  capture_llama_log();
  take_llama_errors();
  m_context.reset(gguf_init_from_buffer(bytes.data(), std::min<uint64_t>(bytes.size(), k_max_gguf_header_bytes),
                                        {.no_alloc = true, .ctx = nullptr}));
  if (!m_context) {
    const std::string complaint = first_logged_error();
    refuse_foreign_type(source, complaint);
    refuse_damaged(source, complaint);
  }
  for (int64_t key = 0; key < gguf_get_n_kv(get()); ++key) {
    const std::string_view name = gguf_get_key(get(), key);
    // Copying either of these to another file would abort inside ggml.
    if (name.empty() || gguf_find_key(get(), gguf_get_key(get(), key)) != key) {
      refuse_damaged(source, "a key is empty or repeated");
    }
  }
  list_tensors(source);
}

GgufHeader::GgufHeader(const fs::path& path) : GgufHeader(MappedFile(path).bytes(), path.string()) {}

void GgufHeader::list_tensors(const std::string& source) {
  std::set<std::string_view> names;
  const uint64_t data_start = gguf_get_data_offset(get());
  for (int64_t index = 0; index < gguf_get_n_tensors(get()); ++index) {
    const char* name = gguf_get_tensor_name(get(), index);
    const int64_t* sizes = gguf_get_tensor_ne(get(), index);
    if (!names.insert(name).second || std::count(sizes, sizes + GGML_MAX_DIMS, 0) > 0) {
      refuse_damaged(source, fmt::format("the tensor {} is empty or repeated", name));
    }
    const uint64_t offset = gguf_get_tensor_offset(get(), index);
    const uint64_t bytes = gguf_get_tensor_size(get(), index);
    if (offset > m_file_bytes || bytes > m_file_bytes || data_start + offset + bytes > m_file_bytes) {
      refuse_damaged(source, fmt::format("it ends after {}, before the end of {}", format_bytes(m_file_bytes), name));
    }
    m_tensors.push_back({.name = name,
                         .type = gguf_get_tensor_type(get(), index),
                         .columns = sizes[0],
                         .rows = sizes[1] * sizes[2] * sizes[3],
                         .offset = data_start + offset,
                         .bytes = bytes});
  }
}

std::vector<int64_t> GgufHeader::shape(size_t tensor) const {
  const int64_t* sizes = gguf_get_tensor_ne(get(), static_cast<int64_t>(tensor));
  return {sizes, sizes + GGML_MAX_DIMS};
}

std::optional<std::string> GgufHeader::text(const std::string& key) const {
  const int64_t id = gguf_find_key(get(), key.c_str());
  if (id < 0 || gguf_get_kv_type(get(), id) != GGUF_TYPE_STRING) {
    return std::nullopt;
  }
  return gguf_get_val_str(get(), id);
}

std::optional<int> GgufHeader::count(const std::string& key, size_t index) const {
  const int64_t id = gguf_find_key(get(), key.c_str());
  if (id < 0) {
    return std::nullopt;
  }
  const bool is_array = gguf_get_kv_type(get(), id) == GGUF_TYPE_ARRAY;
  const gguf_type type = is_array ? gguf_get_arr_type(get(), id) : gguf_get_kv_type(get(), id);
  if (type == GGUF_TYPE_STRING || (is_array && index >= gguf_get_arr_n(get(), id))) {
    return std::nullopt;
  }
  const void* values = is_array ? gguf_get_arr_data(get(), id) : gguf_get_val_data(get(), id);
  const size_t item = is_array ? index : 0;
  switch (type) {
  case GGUF_TYPE_UINT16:
    return count_at<uint16_t>(values, item);
  case GGUF_TYPE_UINT32:
    return count_at<uint32_t>(values, item);
  case GGUF_TYPE_INT32:
    return count_at<int32_t>(values, item);
  case GGUF_TYPE_UINT64:
    return count_at<uint64_t>(values, item);
  case GGUF_TYPE_INT64:
    return count_at<int64_t>(values, item);
  default:
    return std::nullopt;
  }
}

} // namespace armdyno
