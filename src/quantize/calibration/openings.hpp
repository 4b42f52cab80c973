#pragma once

#include <span>
#include <string_view>

namespace armdyno {

// What a model continues and answers to make its calibration text. None is used to score quality. Kinds are
// interleaved, so that any first few are varied. All of it was written for armdyno by a large language model.
std::span<const std::string_view> calibration_openings();
std::span<const std::string_view> calibration_requests();

// Ready-made text in other languages, which small models soon drift out of when they write it themselves.
std::string_view calibration_languages();

} // namespace armdyno
