#include "device/builds.hpp"

#include "util/error.hpp"
#include "util/json.hpp"
#include "util/paths.hpp"
#include "util/text.hpp"

#include <algorithm>

namespace armdyno {

namespace assets {
extern const std::string_view k_builds;
}

namespace {

std::vector<std::string> cmake_options(const Json& definition) {
  std::vector<std::string> options{"GGML_NATIVE=OFF", "GGML_OPENMP=OFF"};
  if (definition.contains("march")) {
    options.push_back("GGML_CPU_ARM_ARCH=" + definition["march"].get<std::string>());
    return options;
  }
  // A plain build has to turn off what ggml turns on unless told otherwise.
  const std::string names = definition.value("ggml_options", "SSE42 AVX F16C FMA AVX2 BMI2");
  for (const auto name : words(names)) {
    options.push_back(fmt::format("GGML_{}={}", name, definition.contains("ggml_options") ? "ON" : "OFF"));
  }
  return options;
}

Build with_kleidiai(Build build) {
  build.base = build.name;
  build.name += "-kleidiai";
  build.kleidiai = true;
  build.cmake_options.emplace_back("GGML_CPU_KLEIDIAI=ON");
  return build;
}

std::vector<Build> define_builds() {
  std::vector<Build> builds;
  for (const Json& definition : parse_json(assets::k_builds, "builds.json")) {
    builds.push_back({.name = definition.at("name"),
                      .arch = definition.at("arch"),
                      .features = definition.value("features", std::vector<std::string>()),
                      .base = definition.value("base", ""),
                      .cmake_options = cmake_options(definition)});
    if (definition.value("as_llama_rn", false)) {
      builds.back().flags = Flags::llama_rn;
      builds.back().cmake_options.emplace_back("GGML_LLAMAFILE=OFF");
    }
    if (definition.value("also_with_kleidiai", false)) {
      builds.push_back(with_kleidiai(builds.back()));
    }
  }
  return builds;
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

std::vector<std::string> runnable_builds(const DeviceFacts& facts, Flags flags) {
  std::vector<std::string> names;
  for (const auto& build : all_builds()) {
    if (build.flags == flags && build.arch == facts.arch &&
        std::ranges::all_of(build.features, [&](auto& each) { return facts.has(each); })) {
      names.push_back(build.name);
    }
  }
  return names;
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
  if (std::ranges::count(facts.builds, name) + std::ranges::count(runnable_builds(facts, Flags::llama_rn), name) == 0) {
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
