#pragma once

#include "device/device.hpp"
#include "protocol/kernel.hpp"
#include "results/trial.hpp"

namespace armdyno {

// Where every search starts: llama.cpp's defaults, on the fast cores.
Settings default_settings(const DeviceFacts& facts, int ctx);

// The caller of these holds the device's lease.

struct QuickMeasurement {
  Trial trial;
  std::optional<Ceilings> ceilings; // absent on an emulated device
};

// A few seconds' timing of one file, on the device's widest build and its fast cores.
QuickMeasurement measure_quickly(const Device& device, const fs::path& gguf);

// Times matrix products as the device's widest build runs them. Cached for each kind of device, unless disturbed. On an
// emulated device they are predicted from the bytes that each reads.
KernelTimes measure_kernels(const Device& device, const std::vector<Kernel>& kernels);

} // namespace armdyno
