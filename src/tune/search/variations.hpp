#pragma once

#include "measure/lab.hpp"
#include "tune/aim.hpp"

namespace armdyno {

// `base` with every combination of the chosen knobs' values that the runtime takes and that could be faster.
std::vector<Candidate> variations(const Candidate& base, const Lab& lab, const Aim& aim,
                                  const std::function<bool(const Knob&)>& chosen);

} // namespace armdyno
