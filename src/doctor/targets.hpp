#pragma once

#include "device/facts/facts.hpp"
#include "doctor/app.hpp"
#include "util/file.hpp"

namespace armdyno::doctor {

struct Target {
  enum class Kind { app, model, package };

  Kind kind;
  std::string name;            // as the user gave it, or the path at which it was found
  std::vector<fs::path> parts; // of a model
  App app;
};

// Tells files apart by their content, and reads those that are code. The parts of an app or a model join it, named or
// not. A folder can give several targets. Throws InputError for anything else.
std::vector<Target> resolve_targets(const std::vector<std::string>& names);

// Whether the run in this file's folder recommends it, byte for byte, for this device.
bool was_tuned_for(const fs::path& gguf, const DeviceFacts& device);

} // namespace armdyno::doctor
