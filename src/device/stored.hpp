#pragma once

#include "device/device.hpp"

namespace armdyno {

enum class Removal { only_count, remove };

// The bytes in the device's work folder, which is then removed if asked. Throws SystemError instead of removing
// while a run or a chat uses the device.
uint64_t clean_work_dir(const Device& device, Removal removal);

} // namespace armdyno
