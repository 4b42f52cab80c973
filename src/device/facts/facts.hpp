#pragma once

#include "util/json_fwd.hpp"

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace armdyno {

struct Cluster {
  std::vector<int> cpus;
  std::string core; // such as "Cortex-A76"; empty if unknown
  std::optional<int> max_khz;
  std::optional<int> capacity;
  bool little = false; // an in-order core, such as the Cortex-A55
};
ARMDYNO_DECLARE_JSON(Cluster);

struct DeviceFacts {
  std::string serial;
  std::string name;  // the phone's model, or this machine's CPU
  std::string model; // as apps see it, in Build.MODEL; empty unless it runs Android
  std::string soc;
  std::string arch; // "arm64", "arm" (32-bit) or "x86_64"
  bool android = false;
  bool emulated = false; // its programs run under an emulator, so timings are not speeds
  // Those that every core has: dotprod, fp16, i8mm, bf16, sve, sve2, sme, sme2; avx2, avx512.
  std::vector<std::string> features;
  std::vector<Cluster> clusters; // slowest first
  std::vector<int> usable_cpus;  // online, and allowed to our programs
  std::vector<int> offline_cpus; // switched off when we looked, and so in no cluster
  std::optional<uint64_t> total_memory_bytes;
  std::optional<uint64_t> free_memory_bytes; // MemAvailable
  std::optional<uint64_t> free_storage_bytes;
  std::vector<std::string> builds; // those that it can run, plain first and each after the one it builds on

  bool has(std::string_view feature) const;
};
ARMDYNO_DECLARE_JSON(DeviceFacts);

// Our programs on the device end themselves once less than this is free, before Android starts to close apps.
uint64_t memory_floor_bytes(const DeviceFacts& facts);

// As in "Galaxy A16 (2x A76 + 6x A55, dotprod, 4.2 GB free)".
std::string describe(const DeviceFacts& facts);

} // namespace armdyno
