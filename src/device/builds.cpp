#include "device/builds.hpp"

#include "util/error.hpp"
#include "util/paths.hpp"
#include "util/text.hpp"

#include <algorithm>

namespace armdyno {
namespace {

Build arm_build(std::string name, std::vector<std::string> features, std::string base, const std::string& march) {
  return {.name = std::move(name),
          .arch = "arm64",
          .features = std::move(features),
          .base = std::move(base),
          .cmake_options = {"GGML_NATIVE=OFF", "GGML_OPENMP=OFF", "GGML_CPU_ARM_ARCH=" + march}};
}

Build with_kleidiai(Build build) {
  build.base = build.name;
  build.name += "-kleidiai";
  build.kleidiai = true;
  build.cmake_options.emplace_back("GGML_CPU_KLEIDIAI=ON");
  return build;
}

Build x86_build(std::string name, std::vector<std::string> features, std::string base) {
  Build build{.name = std::move(name),
              .arch = "x86_64",
              .features = std::move(features),
              .base = std::move(base),
              .cmake_options = {"GGML_NATIVE=OFF", "GGML_OPENMP=OFF"}};
  // ggml turns these on unless told otherwise.
  for (const char* option : {"SSE42", "AVX", "F16C", "FMA", "AVX2", "BMI2"}) {
    build.cmake_options.push_back(fmt::format("GGML_{}={}", option, build.features.empty() ? "OFF" : "ON"));
  }
  if (std::ranges::count(build.features, "avx512") > 0) {
    build.cmake_options.insert(build.cmake_options.end(), {"GGML_AVX512=ON", "GGML_AVX512_VNNI=ON"});
  }
  return build;
}

std::vector<Build> define_builds() {
  const auto dotprod = arm_build("arm64-dotprod", {"dotprod", "fp16"}, "arm64-plain", "armv8.2-a+dotprod+fp16");
  const auto i8mm = arm_build("arm64-i8mm", {"dotprod", "fp16", "i8mm"}, dotprod.name, "armv8.2-a+dotprod+fp16+i8mm");
  return {arm_build("arm64-plain", {}, "", "armv8-a"),
          dotprod,
          with_kleidiai(dotprod),
          i8mm,
          with_kleidiai(i8mm),
          x86_build("x86-plain", {}, ""),
          x86_build("x86-avx2", {"avx2"}, "x86-plain"),
          x86_build("x86-avx512", {"avx2", "avx512"}, "x86-avx2")};
}

} // namespace

std::filesystem::path Build::runner() const {
  return engine_dir() / "builds" / name / "armdyno-runner";
}

std::filesystem::path Build::server() const {
  return engine_dir() / "builds" / name / "llama-server";
}

const std::vector<Build>& all_builds() {
  static const auto builds = define_builds();
  return builds;
}

const Build& find_build(std::string_view name) {
  std::vector<std::string> names;
  for (const auto& build : all_builds()) {
    if (build.name == name) {
      return build;
    }
    names.push_back(build.name);
  }
  throw InputError(fmt::format("there is no build named '{}'", name), "Choose one of " + join(names, ", ") + ".");
}

const Build& usable_build(const DeviceFacts& facts, std::string_view name) {
  if (std::ranges::count(facts.builds, name) == 0) {
    throw InputError(fmt::format("{} cannot run a build named '{}'", facts.name, name),
                     facts.builds.empty() ? "It runs none of our builds: use a 64-bit device."
                                          : "Choose one of " + join(facts.builds, ", ") + ".");
  }
  return find_build(name);
}

const Build& widest_build(const DeviceFacts& facts) {
  const auto widest =
      std::find_if(facts.builds.rbegin(), facts.builds.rend(), [](auto& name) { return !find_build(name).kleidiai; });
  return usable_build(facts, widest == facts.builds.rend() ? "arm64-plain" : *widest);
}

} // namespace armdyno
