#pragma once

#include "device/facts/facts.hpp"
#include "doctor/checks/check.hpp"
#include "model/gguf/info.hpp"

namespace armdyno::doctor {

// Whether the best build of llama.cpp for this device repacks the matrix for its fast kernels. KleidiAI takes
// no type that repack does not, F16 and F32 on SME aside.
bool has_fast_kernel(const GgufTensor& tensor, const DeviceFacts& device);

// `tune` weighs a file's types against its quality, on the device. Its choice overrules our rules of thumb.
enum class ChosenBy { user, tune };

Checks judge_model(const GgufInfo& model, const DeviceFacts& device, ChosenBy chooser = ChosenBy::user);

} // namespace armdyno::doctor
