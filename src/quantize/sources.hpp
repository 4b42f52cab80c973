#pragma once

#include <string_view>

// For cache keys: hashes of the code that makes each kind of entry. CMakeLists.txt lists it.
namespace armdyno::assets {

extern const std::string_view k_stock_sources;
extern const std::string_view k_calibration_text_sources;
extern const std::string_view k_sensitivity_sources;
extern const std::string_view k_rounding_sources;
extern const std::string_view k_plan_sources;

} // namespace armdyno::assets
