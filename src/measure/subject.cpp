#include "measure/subject.hpp"

#include "model/gguf/info.hpp"

#include <algorithm>

namespace armdyno {

Subject describe_subject(std::string name, std::string method, const std::filesystem::path& gguf) {
  const GgufInfo info = read_gguf_info(gguf);
  Subject subject{{.name = std::move(name),
                   .method = std::move(method),
                   .bytes = info.file_bytes,
                   .bytes_per_token = info.bytes_read_per_token()},
                  gguf,
                  info.f16_kv_bytes_per_token};
  uint64_t head_weights = 0;
  for (const auto& tensor : info.multiplied_tensors()) {
    subject.file.tensors.push_back({tensor.name, type_label(tensor.type), tensor.bytes});
    head_weights += tensor.name.starts_with("blk.") ? 0 : tensor.rows * tensor.columns;
  }
  // In prefill, only the last token goes through the head and most of the last layer.
  const int layers = std::max(info.layers, 1);
  subject.prefill_multiplies_per_token = (info.weights_per_token() - head_weights) / layers * (layers - 1);
  subject.has_mtp_head = std::ranges::any_of(info.tensors, [](auto& each) { return each.name.contains(".nextn."); });
  return subject;
}

uint64_t least_memory_bytes(const Subject& subject, const Settings& settings) {
  // Sliding-window layers keep less than the whole context, so only a part of the cache is certain.
  const uint64_t cache = subject.f16_kv_bytes_per_token * settings.ctx / (settings.kv_type == KvType::f16 ? 1 : 2);
  return subject.file.bytes_per_token + cache / 8;
}

double bandwidth_share(const Subject& subject, double decode_tok_s, const Ceilings& ceilings) {
  return decode_tok_s * static_cast<double>(subject.file.bytes_per_token) / (ceilings.memory_gb_s * 1e9);
}

double compute_share(const Subject& subject, double prefill_tok_s, const Ceilings& ceilings) {
  return prefill_tok_s * static_cast<double>(subject.prefill_multiplies_per_token) / (ceilings.multiply_gop_s * 1e9);
}

Subject& add_subject(Subjects& subjects, const std::string& name, std::string method,
                     const std::filesystem::path& gguf) {
  std::string unique = name;
  for (int copy = 2; subjects.contains(unique); ++copy) {
    unique = name + " (" + std::to_string(copy) + ")";
  }
  return subjects[unique] = describe_subject(unique, std::move(method), gguf);
}

} // namespace armdyno
