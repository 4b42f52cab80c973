#include "model/source.hpp"

#include "model/gguf_info.hpp"
#include "util/hash.hpp"

#include <algorithm>

namespace armdyno {

SourceModel prepare_model(const std::string& spec) {
  const std::filesystem::path path(spec);
  const GgufInfo info = read_gguf_info(path);
  return {.name = path.stem(),
          .origin = spec,
          .gguf = absolute(path),
          .key = file_sha256(path),
          .quantized = std::ranges::any_of(info.tensors, ggml_is_quantized, &GgufTensor::type)};
}

} // namespace armdyno
