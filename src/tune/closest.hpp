#pragma once

#include "results/run.hpp"

namespace armdyno {

// For a run in which nothing qualified: on each device, the trial that missed its budgets by the least, by how much,
// and the options that would admit it.
std::string describe_closest(const Run& run);

} // namespace armdyno
