#include "doctor/checks/model.hpp"

#include "util/text.hpp"
#include "util/units.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

namespace armdyno::doctor {
namespace {

constexpr int k_super_block = 256;
constexpr int k_typical_context = 2048;
constexpr uint64_t k_working_bytes = 150'000'000; // compute buffers and the program itself, roughly
constexpr double k_share_that_matters = 0.25;
constexpr double k_q8_0_bits = 8.5;
constexpr std::string_view k_tune = "armdyno tune ORIGINAL_MODEL  # picks each tensor's type for this device";

// Some of a model's matrices, by type.
class Portion {
public:
  void add(const GgufTensor& tensor) {
    m_by_type[ggml_type_name(tensor.type)] += tensor.bytes;
    m_bytes += tensor.bytes;
    ++m_count;
  }

  int count() const { return m_count; }
  double share_of(const Portion& whole) const { return double(m_bytes) / double(std::max<uint64_t>(whole.m_bytes, 1)); }

  std::string main_type() const {
    return std::ranges::max_element(m_by_type, {}, [](auto& each) { return each.second; })->first;
  }

  std::string types() const {
    std::vector<std::string> parts;
    parts.reserve(m_by_type.size());
    for (const auto& [type, bytes] : m_by_type) {
      parts.push_back(format_bytes(bytes) + " of " + type);
    }
    return join(parts, ", ");
  }

private:
  std::map<std::string, uint64_t> m_by_type;
  uint64_t m_bytes = 0;
  int m_count = 0;
};

Check judge_bits(const GgufInfo& model) {
  double bytes = 0;
  double weights = 0;
  for (const auto& tensor : model.tensors) {
    bytes += double(tensor.bytes);
    weights += double(tensor.rows) * double(tensor.columns);
  }
  const double bits = 8 * bytes / std::max(weights, 1.0);
  const auto evidence = fmt::format("{:.2f} bits a weight{}; each token reads {}", bits,
                                    model.file_type.empty() ? "" : " in a file marked " + model.file_type,
                                    format_bytes(model.bytes_read_per_token()));
  if (bits < 15) {
    return ruled_out("model-bits", evidence);
  }
  const double factor = bits / k_q8_0_bits;
  return found("model-bits", Severity::warning, "not quantized: " + evidence,
               predicted(fmt::format("{:.1f}x in decode against Q8_0, from the bytes read", factor)),
               std::string(k_tune));
}

Check judge_fallback(const GgufInfo& model, const Portion& all) {
  if (model.file_type.empty()) {
    return unknown("model-fallback", "the file does not say which type was asked for");
  }
  const bool needs_super_blocks =
      model.file_type.contains("_K") || (model.file_type.starts_with("IQ") && model.file_type != "IQ4_NL");
  Portion fallen;
  for (const auto& tensor : model.multiplied_tensors()) {
    if (needs_super_blocks && tensor.columns % k_super_block != 0 && tensor.type != GGML_TYPE_F32) {
      fallen.add(tensor);
    }
  }
  if (fallen.count() == 0) {
    return ruled_out("model-fallback", needs_super_blocks ? "every row is a multiple of 256 long, as K-quants need"
                                                          : model.file_type + " has no K-quants");
  }
  return found("model-fallback", fallen.share_of(all) >= k_share_that_matters ? Severity::warning : Severity::minor,
               fmt::format("{} of {} matrices are not {}, as their rows are no multiple of 256; they fell back to {}",
                           fallen.count(), all.count(), model.file_type, fallen.types()),
               unmeasured("more bytes to read for each token than the name suggests"), std::string(k_tune));
}

// Whether a type that is about as precise would reach the fast kernels. Q8_0 stands in for anything wider.
bool could_be_fast(GgufTensor tensor, const DeviceFacts& device) {
  const auto bytes_a_weight = [](ggml_type type) {
    return double(ggml_type_size(type)) / double(ggml_blck_size(type));
  };
  tensor.type = bytes_a_weight(tensor.type) <= bytes_a_weight(GGML_TYPE_Q4_0) ? GGML_TYPE_Q4_0 : GGML_TYPE_Q8_0;
  return tensor.columns % ggml_blck_size(tensor.type) == 0 && has_fast_kernel(tensor, device);
}

Cost cost_of_missing_kernels(const std::string& type, const DeviceFacts& device) {
  if (device.arch == "arm64" && type == "q3_K") {
    return published("2.8x in prefill and none in decode, Q3_K_L against Q4_0 on a CMF Phone 1");
  }
  return unmeasured(device.arch == "arm64" && type == "bf16" ? "ggml's dot product for BF16 has no vector code for Arm"
                                                             : "slower prefill than with a repacked type");
}

Check judge_kernels(const GgufInfo& model, const Portion& all, const DeviceFacts& device) {
  if (!device.has("dotprod") && !device.has("avx2")) {
    return ruled_out("model-kernels",
                     device.name + " has no fast kernels for any type, so no other file would reach them");
  }
  Portion slow;
  Portion unavoidable;
  for (const auto& tensor : model.multiplied_tensors()) {
    if (!has_fast_kernel(tensor, device)) {
      (could_be_fast(tensor, device) ? slow : unavoidable).add(tensor);
    }
  }
  const auto evidence = fmt::format(
      "{} of the matrices' bytes needlessly miss the fast kernels on {}{}{}", percent(slow.share_of(all)), device.name,
      slow.count() > 0 ? ": " + slow.types() : "",
      unavoidable.count() > 0 ? "; no type as precise would be repacked in place of " + unavoidable.types() : "");
  if (slow.share_of(all) < k_share_that_matters) {
    return ruled_out("model-kernels", evidence);
  }
  return found("model-kernels", Severity::warning, evidence, cost_of_missing_kernels(slow.main_type(), device),
               std::string(k_tune));
}

Check judge_fit(const GgufInfo& model, const DeviceFacts& device) {
  const int context =
      model.trained_context > 0 ? std::min(model.trained_context, k_typical_context) : k_typical_context;
  const uint64_t needed = model.file_bytes + context * model.f16_kv_bytes_per_token + k_working_bytes;
  const auto need = fmt::format("the model needs about {} at a context of {}", format_bytes(needed), context);
  if (!device.free_memory_bytes) {
    return unknown("memory", need + ", but free memory cannot be read");
  }
  const auto evidence =
      fmt::format("{}, and {} has {} free", need, device.name, format_bytes(*device.free_memory_bytes));
  if (needed <= *device.free_memory_bytes) {
    return ruled_out("memory", evidence);
  }
  // Android frees memory for the app in front by ending others, but never all of it.
  const bool hopeless = !device.total_memory_bytes || needed > *device.total_memory_bytes / 4 * 3;
  return found("memory", hopeless ? Severity::error : Severity::warning, evidence,
               unmeasured("weights that do not fit are read from storage for every token, or the app is killed"),
               fmt::format("armdyno tune ORIGINAL_MODEL --max-ram {}M", *device.free_memory_bytes / 1'000'000));
}

} // namespace

// After ggml_repack_get_optimal_repack_type, which interleaves 4 or 8 rows.
bool has_fast_kernel(const GgufTensor& tensor, const DeviceFacts& device) {
  const bool arm = device.has("dotprod") && tensor.rows % 4 == 0;
  const bool x86 = device.has("avx2");
  const bool in_eights = tensor.rows % 8 == 0;
  switch (tensor.type) {
  case GGML_TYPE_Q4_0:
  case GGML_TYPE_IQ4_NL:
  case GGML_TYPE_MXFP4:
    return arm || (x86 && in_eights);
  case GGML_TYPE_Q8_0:
  case GGML_TYPE_Q1_0:
    return arm;
  case GGML_TYPE_Q4_K:
    return (arm || x86) && in_eights;
  case GGML_TYPE_Q5_K:
  case GGML_TYPE_Q6_K:
    return arm && in_eights;
  case GGML_TYPE_Q2_K:
    return device.has("avx512") && in_eights;
  default:
    return false;
  }
}

Checks judge_model(const GgufInfo& model, const DeviceFacts& device, ChosenBy chooser) {
  Portion all;
  for (const auto& tensor : model.multiplied_tensors()) {
    all.add(tensor);
  }
  if (all.count() == 0) {
    return {unknown("model-kernels", "the file holds no weights")};
  }
  Checks checks{judge_bits(model), judge_fallback(model, all), judge_kernels(model, all, device)};
  for (auto& check : checks) {
    if (chooser == ChosenBy::tune && check.outcome == Outcome::found) {
      check = ruled_out(check.id, check.evidence + "; but tune chose this file for this device");
    }
  }
  checks.push_back(judge_fit(model, device));
  return checks;
}

} // namespace armdyno::doctor
