#pragma once

#include "doctor/app.hpp"

#include <filesystem>

namespace armdyno::doctor {

// Finds the CMake build folders in or below `root`, such as Gradle's .cxx/<type>/<hash>/<abi>, and describes the
// one most recently built, for arm64 if there is one. Empty if none of them compiles ggml's CPU backend.
std::optional<App> inspect_build_folders(const std::filesystem::path& root);

} // namespace armdyno::doctor
