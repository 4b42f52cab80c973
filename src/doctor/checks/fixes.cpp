#include "doctor/checks/fixes.hpp"

#include <fmt/core.h>

#include <vector>

namespace armdyno::doctor {
namespace {

constexpr std::string_view k_in_cmake = "# CMakeLists.txt, before add_subdirectory(llama.cpp)";
constexpr std::string_view k_in_gradle = "// build.gradle.kts, in android.defaultConfig";
constexpr std::string_view k_arm64_only = "ndk { abiFilters += \"arm64-v8a\" }";

std::string gradle_arguments(const std::string& list) {
  return fmt::format("{}\nexternalNativeBuild {{ cmake {{ arguments += listOf({}) }} }}", k_in_gradle, list);
}

// The same options, for either file.
std::string set_options(const std::vector<std::pair<std::string, std::string>>& options) {
  std::string cmake(k_in_cmake);
  std::string list;
  for (const auto& [name, value] : options) {
    cmake += fmt::format("\nset({} {} CACHE {} \"\" FORCE)", name, value,
                         value == "ON" || value == "OFF" ? "BOOL" : "STRING");
    list += fmt::format("{}\"-D{}={}\"", list.empty() ? "" : ", ", name, value);
  }
  return cmake + "\n" + gradle_arguments(list);
}

} // namespace

// Compile options follow the build type's flags on the command line, so they hold in a debug variant, and with
// the NDKs (r23c to r25) whose Release has no -O.
std::string fix_optimization() {
  return fmt::format("{}\nadd_compile_options(-O3)\nadd_compile_definitions(NDEBUG)\n{}", k_in_cmake,
                     gradle_arguments("\"-DCMAKE_BUILD_TYPE=Release\""));
}

std::string fix_features(std::string_view arch, const Features& features) {
  if (arch != "arm64") {
    return "Configure on the machine that will run it, with: cmake -DGGML_NATIVE=ON";
  }
  std::string extensions;
  for (const char* name : {"dotprod", "fp16", "i8mm"}) {
    extensions += features.contains(name) ? std::string("+") + name : "";
  }
  return fmt::format(
      "{}\n{}\n// To serve every phone, have ggml build each variant and choose at run time. Pass instead:\n"
      "// -DGGML_NATIVE=OFF -DBUILD_SHARED_LIBS=ON -DGGML_BACKEND_DL=ON -DGGML_CPU_ALL_VARIANTS=ON\n"
      "// then set jniLibs.useLegacyPackaging, and call ggml_backend_load_all_from_path(nativeLibraryDir).",
      set_options(
          {{"GGML_NATIVE", "OFF"}, {"GGML_CPU_ARM_ARCH", extensions.empty() ? "armv8-a" : "armv8.2-a" + extensions}}),
      k_arm64_only);
}

std::string fix_repack(std::string_view macro_prefix) {
  return fmt::format("# If your own CMake file lists ggml's sources, with any prefix that your copy gives its macros:\n"
                     "add_compile_definitions({}GGML_USE_CPU_REPACK)\n{}",
                     macro_prefix, set_options({{"GGML_CPU_REPACK", "ON"}}));
}

std::string fix_toolchain() {
  return "# Build it with the NDK, or take a release for Android:\n"
         "cmake --toolchain $ANDROID_NDK/build/cmake/android.toolchain.cmake -DANDROID_ABI=arm64-v8a "
         "-DANDROID_PLATFORM=android-28 -DCMAKE_BUILD_TYPE=Release";
}

std::string fix_missing_library(const std::string& name) {
  if (name == "libomp.so") {
    return set_options({{"GGML_OPENMP", "OFF"}});
  }
  if (name == "libc++_shared.so") {
    return gradle_arguments("\"-DANDROID_STL=c++_shared\"");
  }
  // Gradle packs only files that end in .so, and the NDK gives no library a version.
  if (!name.ends_with(".so")) {
    return fix_toolchain();
  }
  return fmt::format("Copy {} into src/main/jniLibs/arm64-v8a/.", name);
}

std::string fix_page_alignment() {
  return fmt::format("{}\nadd_link_options(-Wl,-z,max-page-size=16384)\n# Prebuilt libraries need a newer release.",
                     k_in_cmake);
}

std::string fix_abi() {
  return fmt::format("{}\n{}", k_in_gradle, k_arm64_only);
}

} // namespace armdyno::doctor
