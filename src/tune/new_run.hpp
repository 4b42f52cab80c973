#pragma once

#include "tune/tune.hpp"

namespace armdyno {

// A run with its options, workload, devices and key, and no results yet. Throws InputError if the workload does
// not fit in the context.
Run new_run(const SourceModel& model, const std::vector<Device>& devices, const TuneOptions& options);

} // namespace armdyno
