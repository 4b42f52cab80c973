#pragma once

#include "doctor/app.hpp"

#include <filesystem>

namespace armdyno::doctor {

// `bytes` is the file at `path` in its archive or folder; errors call it `source`. Of anything but arm64 and x86-64
// code only the architecture is read.
Library inspect_library(std::string_view bytes, const std::string& path, const std::string& source);

// Exactly these files.
App inspect_files(const std::vector<std::filesystem::path>& paths);

// Of an APK, AAB or AAR.
bool is_unpacked_archive(const std::filesystem::path& folder);
// Such a folder, or one like jniLibs, or one with libraries and programs in it or just below it.
App inspect_libraries_in(const std::filesystem::path& folder);

// A program or library, with what it would load from its own folder and its RUNPATH.
App inspect_with_dependencies(const std::filesystem::path& path);

} // namespace armdyno::doctor
