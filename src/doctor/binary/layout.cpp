#include "doctor/binary/layout.hpp"

#include "util/text.hpp"

#include <algorithm>
#include <array>

namespace armdyno::doctor {
namespace {

// Android's folder names, in the order that we prefer to inspect them.
constexpr std::array<std::pair<std::string_view, std::string_view>, 5> k_abis{
    {{"arm64-v8a", "arm64"}, {"armeabi-v7a", "arm"}, {"armeabi", "arm"}, {"x86_64", "x86_64"}, {"x86", "x86"}}};

// An AAR and a module's sources have a manifest too, but Gradle adds to their libraries.
bool is_whole_package(const std::vector<std::string>& files) {
  const auto has = [&](const char* name) { return std::ranges::contains(files, name, file_name); };
  return has("AndroidManifest.xml") && !has("classes.jar") &&
         std::ranges::none_of(files, [](auto& path) { return path.contains("jniLibs/"); });
}

} // namespace

std::string file_name(std::string_view path) {
  return std::string(path.substr(path.rfind('/') + 1));
}

bool has_library_name(std::string_view path) {
  return path.ends_with(".so") || file_name(path).contains(".so.");
}

bool has_engine_name(std::string_view name) {
  return name.contains("ggml") || name.contains("llama");
}

std::string abi_of(std::string_view path) {
  const auto parts = split(path, '/');
  const auto abi =
      std::ranges::find_if(k_abis, [&](auto& each) { return parts.size() > 1 && parts.end()[-2] == each.first; });
  return abi == k_abis.end() ? "" : std::string(abi->first);
}

App outline_app(const std::vector<std::string>& files, const std::vector<std::string>& code) {
  App app{.kind = is_whole_package(files) ? App::Kind::package : App::Kind::files};
  app.android = app.kind == App::Kind::package;
  for (const auto& [abi, arch] : k_abis) {
    if (std::ranges::contains(code, abi, abi_of)) {
      app.arch = app.abis.empty() ? arch : app.arch;
      app.abis.emplace_back(abi);
    }
  }
  for (const auto& path : code) {
    // Linux builds also use folders called x86_64.
    app.android |= abi_of(path).starts_with("arm") || (!abi_of(path).empty() && path.contains("jni"));
    if (!is_to_be_read(path, app) && has_engine_name(file_name(path))) {
      app.engine_for_other_abi = path;
    }
  }
  if (app.abis.size() > 1) {
    app.skipped.push_back("the code for " + join({app.abis.begin() + 1, app.abis.end()}, ", "));
  }
  for (const auto& path : files) {
    if (path.ends_with(".gguf")) {
      app.skipped.push_back(path + ", a model: name it as a file of its own");
    }
  }
  return app;
}

bool is_to_be_read(std::string_view path, const App& outline) {
  const auto abi = abi_of(path);
  return abi.empty() || abi == outline.abis.at(0);
}

} // namespace armdyno::doctor
