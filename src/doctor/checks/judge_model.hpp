#pragma once

#include "device/facts/facts.hpp"
#include "doctor/checks/check.hpp"
#include "model/gguf/info.hpp"

namespace armdyno::doctor {

// Whether the best build of llama.cpp for this device repacks the matrix for its fast kernels. KleidiAI takes
// no type that repack does not, F16 and F32 on SME aside.
bool has_fast_kernel(const GgufTensor& tensor, const DeviceFacts& device);

Checks judge_model(const GgufInfo& model, const DeviceFacts& device);

} // namespace armdyno::doctor
