#pragma once

#include "device/device.hpp"
#include "protocol/kernel.hpp"
#include "results/trial.hpp"

namespace armdyno {

// Where every search starts: llama.cpp's defaults, on the fast cores.
Settings default_settings(const DeviceFacts& facts, int ctx);

struct QuickMeasurement {
  Trial trial;
  std::optional<Ceilings> ceilings; // absent on an emulated device
};

// A few seconds' timing of one file, on the device's widest build and its fast cores. The caller holds the lease.
QuickMeasurement measure_quickly(const Device& device, const fs::path& gguf);

// For each device, the times of matrix products on each build that can win there: the widest, with and without
// KleidiAI. Prefill is timed as for a prompt of this length. Cached for each kind of device, unless disturbed. Emulated
// devices are left out, unless all are; then times are predicted from the bytes that each product reads. Returns at
// once, unless this machine is among the devices, and so must do nothing else meanwhile.
PendingKernelTimes measure_kernels(const std::vector<Device>& devices, const std::vector<Kernel>& kernels,
                                   int prompt_tokens);

} // namespace armdyno
