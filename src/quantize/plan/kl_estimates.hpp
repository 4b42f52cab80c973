#pragma once

#include "model/gguf/info.hpp"
#include "quantize/calibrated.hpp"
#include "util/json_fwd.hpp"

namespace armdyno {

using KlByType = std::map<ggml_type, double>;

// The KL that each matrix should add to a calibrated file, in each type that it can have.
struct KlEstimates {
  // A tied embedding is here for both its uses. If its head can be written separately, so is "output.weight".
  std::map<std::string, KlByType> multiplied;
  std::map<std::string, KlByType> looked_up;
};
ARMDYNO_DECLARE_JSON(KlEstimates);

// The calibrated types that its rows allow, its own, and both of 16 bits: Arm has no fast kernel for BF16, and F16
// may overflow.
std::vector<ggml_type> types_for(const GgufTensor& tensor);

// Measured by rounding part of every matrix, with errors priced by the calibration's gradients or, for an
// architecture that has none, by probing. Types whose kernels could overflow are left out. Cached.
KlEstimates estimate_kl(const SourceModel& model, const CalibrationOptions& options);

} // namespace armdyno
