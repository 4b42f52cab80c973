#include "model/gguf/info.hpp"

#include "model/gguf/parts.hpp"
#include "util/error.hpp"
#include "util/text.hpp"

#include <llama.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <span>

namespace armdyno {
namespace {

constexpr std::string_view k_embedding = "token_embd.weight";

// llama.cpp spells out what llama-quantize abbreviates: "Q4_K - Medium" is Q4_K_M.
std::string file_type_name(int number) {
  switch (number) {
  case LLAMA_FTYPE_ALL_F32:
    return "F32";
  case LLAMA_FTYPE_MOSTLY_Q2_K:
    return "Q2_K";
  case LLAMA_FTYPE_MOSTLY_IQ3_M:
    return "IQ3_M";
  case LLAMA_FTYPE_MOSTLY_MXFP4_MOE:
    return "MXFP4_MOE";
  default:
    break;
  }
  if (number >= LLAMA_FTYPE_GUESSED) {
    return {};
  }
  const auto parts = words(llama_ftype_name(static_cast<llama_ftype>(number)));
  if (parts[0].starts_with("unknown")) {
    return {};
  }
  return parts[0].ends_with("_K") && parts.size() == 3 ? fmt::format("{}_{}", parts[0], parts[2][0])
                                                       : std::string(parts[0]);
}

// Recurrent layers of hybrid models have no attention output, and keep no KV cache.
uint64_t f16_kv_bytes_per_token(const GgufHeader& header, const GgufInfo& info) {
  uint64_t values = 0;
  for (const GgufTensor& tensor : info.tensors) {
    if (!tensor.name.starts_with("blk.") || !tensor.name.ends_with(".attn_output.weight")) {
      continue;
    }
    const size_t layer = parse_number<size_t>(split(tensor.name, '.')[1]).value_or(0);
    const auto count = [&](const char* key) { return header.count(info.architecture + key, layer); };
    const int heads = count(".attention.head_count").value_or(0);
    const int head_size = count(".embedding_length").value_or(0) / std::max(heads, 1);
    const uint64_t key_size = count(".attention.key_length").value_or(head_size);
    const uint64_t value_size = count(".attention.value_length").value_or(head_size);
    values += count(".attention.head_count_kv").value_or(heads) * (key_size + value_size);
  }
  return values * sizeof(ggml_fp16_t);
}

bool is_multiplied(const GgufTensor& tensor) {
  const bool is_table = tensor.name.ends_with("_embd.weight") || tensor.name == "token_types.weight";
  return tensor.rows > 1 && tensor.name.ends_with(".weight") && !is_table && !tensor.name.contains("_norm") &&
         !tensor.name.contains("conv1d") && !tensor.name.contains(".conv.");
}

template <typename Amount> uint64_t sum_per_token(const GgufInfo& info, Amount amount) {
  double total = 0;
  for (const GgufTensor& tensor : info.multiplied_tensors()) {
    total += static_cast<double>(amount(tensor)) * (tensor.name.contains("_exps.") ? info.active_expert_share : 1);
  }
  return std::llround(total);
}

} // namespace

const GgufTensor* GgufInfo::find(std::string_view tensor) const {
  const auto found = std::ranges::find(tensors, tensor, &GgufTensor::name);
  return found == tensors.end() ? nullptr : &*found;
}

bool GgufInfo::is_quantized() const {
  return std::ranges::any_of(tensors, ggml_is_quantized, &GgufTensor::type);
}

std::string GgufInfo::weight_type() const {
  const bool quantized = is_quantized();
  if (quantized && !file_type.empty() && !file_type.ends_with("F16") && file_type != "F32") {
    return file_type;
  }
  std::map<ggml_type, int64_t> weights{{GGML_TYPE_F32, 0}};
  for (const GgufTensor& tensor : tensors) {
    weights[tensor.type] +=
        tensor.rows > 1 && ggml_is_quantized(tensor.type) == quantized ? tensor.rows * tensor.columns : 0;
  }
  return type_label(std::ranges::max_element(weights, {}, [](const auto& each) { return each.second; })->first);
}

std::vector<GgufTensor> GgufInfo::multiplied_tensors() const {
  const bool tied = find("output.weight") == nullptr;
  std::vector<GgufTensor> multiplied;
  std::ranges::copy_if(tensors, std::back_inserter(multiplied), [&](const GgufTensor& tensor) {
    return is_multiplied(tensor) || (tied && tensor.name == k_embedding);
  });
  return multiplied;
}

uint64_t GgufInfo::bytes_read_per_token() const {
  return sum_per_token(*this, [](const GgufTensor& tensor) { return tensor.bytes; });
}

uint64_t GgufInfo::weights_per_token() const {
  return sum_per_token(*this, [](const GgufTensor& tensor) { return tensor.rows * tensor.columns; });
}

GgufInfo describe_gguf(const GgufHeader& header) {
  GgufInfo info;
  info.architecture = header.text("general.architecture").value_or("");
  info.name = header.text("general.name").value_or("");
  if (const auto file_type = header.count("general.file_type")) {
    info.file_type = file_type_name(*file_type);
  }
  info.file_bytes = header.file_bytes();
  info.layers = header.count(info.architecture + ".block_count").value_or(0);
  info.trained_context = header.count(info.architecture + ".context_length").value_or(0);
  if (const int experts = header.count(info.architecture + ".expert_count").value_or(0); experts > 0) {
    const int used = header.count(info.architecture + ".expert_used_count").value_or(experts);
    info.active_expert_share = static_cast<double>(std::min(used, experts)) / experts;
  }
  info.tensors = header.tensors();
  info.f16_kv_bytes_per_token = f16_kv_bytes_per_token(header, info);
  return info;
}

GgufInfo read_gguf_info(const std::filesystem::path& path) {
  if (const GgufHeader header(path); header.count("split.count") <= 1) {
    return describe_gguf(header);
  }
  std::vector<std::filesystem::path> files;
  for (const std::string& name : gguf_parts(path.filename())) {
    files.push_back(path.parent_path() / name);
  }
  const std::vector<GgufHeader> parts = read_parts(files);
  GgufInfo info = describe_gguf(parts[0]);
  for (const GgufHeader& part : std::span(parts).subspan(1)) {
    info.file_bytes += part.file_bytes();
    info.tensors.append_range(part.tensors());
  }
  info.f16_kv_bytes_per_token = f16_kv_bytes_per_token(parts[0], info);
  return info;
}

std::string type_label(ggml_type type) {
  return uppercase(ggml_type_name(type));
}

} // namespace armdyno
