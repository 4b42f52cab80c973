#pragma once

#include "doctor/binary/machine_code.hpp"

namespace armdyno::doctor {

// Lines to paste into CMakeLists.txt and build.gradle.kts.

std::string fix_optimization();
// `features` are those of the device to build for.
std::string fix_features(std::string_view arch, const Features& features);
std::string fix_repack(std::string_view macro_prefix);
std::string fix_toolchain();
std::string fix_missing_library(const std::string& name);
std::string fix_page_alignment();
std::string fix_abi();

} // namespace armdyno::doctor
