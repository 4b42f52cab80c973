#pragma once

#include <span>
#include <string_view>

namespace armdyno {

// What a model continues and answers to make its calibration text. None is used to score quality. Kinds are
// interleaved, so that any first few are varied.
std::span<const std::string_view> calibration_openings();
std::span<const std::string_view> calibration_requests();

} // namespace armdyno
