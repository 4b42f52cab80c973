#pragma once

#include "doctor/app.hpp"

#include <filesystem>

namespace armdyno::doctor {

// `bytes` is an ELF file called `name`; errors call it `source`. Of anything but arm64 and x86-64 code only the
// architecture is read.
Library inspect_library(std::string_view bytes, const std::string& name, const std::string& source);

// Exactly these ELF files.
App inspect_files(const std::vector<std::filesystem::path>& paths);

// A program or library, with what it would load from its own folder and its RUNPATH.
App inspect_with_dependencies(const std::filesystem::path& path);

} // namespace armdyno::doctor
