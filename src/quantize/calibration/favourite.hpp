#pragma once

#include "quantize/calibrated.hpp"

namespace armdyno {

// Stock Q4_K_M as a careful user would make it: with an imatrix, here from the start of our own calibration text.
std::filesystem::path careful_stock_favourite(const SourceModel& model, const CalibrationOptions& options);

} // namespace armdyno
