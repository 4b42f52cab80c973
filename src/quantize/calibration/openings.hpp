#pragma once

#include <span>
#include <string_view>

namespace armdyno {

// What a model continues and answers to make its calibration text. None is used to score quality. Kinds are
// interleaved, so that any first few are varied. All of it was written for armdyno by a large language model.
std::span<const std::string_view> calibration_openings();
std::span<const std::string_view> calibration_requests();

// Ready-made text: English and code in many styles, and other languages. Its people, places and figures are not meant
// as facts.
std::string_view calibration_prose();
std::string_view calibration_languages();

} // namespace armdyno
