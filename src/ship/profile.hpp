#pragma once

#include "device/builds.hpp"
#include "results/run.hpp"

namespace armdyno {

// One measured device, as an app can recognize it and set it up.
struct ShipProfile {
  DeviceFacts facts;
  Build build;
  Settings settings;

  // Each CPU's top clock in kHz, with spaces between: 0 where the kernel gives none, and -1 for any.
  std::string topology() const;
  // Which of llama.cpp's Android CPU libraries has the build's instructions; empty for other systems.
  std::string android_variant() const;
  // What was tuned, and the runtime cannot take.
  std::vector<std::string> lost_in(Runtime runtime) const;
};

using Profiles = std::vector<ShipProfile>;

// Whether a device that was never measured takes a setting from one that was. Threads and cores suit one chip, and
// speculation can make another far slower.
bool is_portable(const Knob& knob);

// The least memory first: devices that were never measured start from that one. Never empty.
Profiles ship_profiles(const SavedRun& saved);

// An app has one build. KleidiAI changes quality, so it is on only if every phone was measured with it.
bool app_uses_kleidiai(const Profiles& profiles);

} // namespace armdyno
