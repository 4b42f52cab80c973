#pragma once

#include "model/convert/architecture.hpp"
#include "model/convert/tensor_stream.hpp"

namespace armdyno {

// Where each of the GGUF's tensors comes from, in the order in which a token passes them. A tensor that is
// missing, left over, not of floats or of another shape than `model` implies is an InputError.
std::vector<TensorTransfer> map_tensors(const Architecture& model, const ModelFolder& folder, const FileNames& weights);

} // namespace armdyno
