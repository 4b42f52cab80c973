#pragma once

#include "results/trial.hpp"
#include "util/error.hpp"

namespace armdyno::cli {

// `bench --check`: on the named device, or else on each that the run was tuned for.
ExitCode check_run(const std::string& run, const std::optional<std::string>& device, double tolerance);

// As in "1.42x faster (1.38 to 1.47)" or "tie (0.98 to 1.03)".
std::string describe_change(const Ratio& ratio);

} // namespace armdyno::cli
