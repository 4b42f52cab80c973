#pragma once

#include "model/convert/architecture.hpp"
#include "model/convert/safetensors.hpp"
#include "model/convert/tensor_stream.hpp"

namespace armdyno {

struct CheckpointTensor {
  StoredTensor tensor;
  fs::path file;
};

// Whether it is a weight that is not of F32, F16 or BF16, rather than a buffer such as an attention mask.
bool is_quantized_weight(const StoredTensor& tensor);

// Where each of the GGUF's tensors comes from, in the order in which a token passes them. Matrices get `type`. A
// tensor that is missing, left over, not of floats or of another shape than `model` implies is an InputError.
std::vector<TensorTransfer> map_tensors(const Architecture& model, const std::vector<CheckpointTensor>& stored,
                                        ggml_type type, const std::string& label);

} // namespace armdyno
