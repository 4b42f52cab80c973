#pragma once

#include "tune/contenders.hpp"
#include "tune/run_folder.hpp"

namespace armdyno {

// Tunes on all devices at once, saving their trials into `saved` as they come. Absent if no file qualifies on all.
std::optional<Recommendation> measure_on_devices(SavedRun& saved, const RunFolder& folder,
                                                 const std::vector<Device>& devices, const Contenders& contenders,
                                                 const Aim& aim);

} // namespace armdyno
