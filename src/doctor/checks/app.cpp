#include "doctor/checks/app.hpp"

#include "doctor/checks/fixes.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace armdyno::doctor {
namespace {

Check judge_optimization(const App& app) {
  const bool optimized = std::ranges::all_of(app.variants, &Variant::optimized);
  std::vector<std::string> evidence;
  for (const auto& variant : app.variants) {
    if (variant.optimized == optimized) {
      evidence.push_back(variant.name + ": " + variant.optimization_evidence);
    }
  }
  if (optimized) {
    return ruled_out("optimization", list_some(evidence, "; "));
  }
  return found("optimization", Severity::error, list_some(evidence, "; "),
               published("37x in decode and 75x in prefill, on a Pixel 4", 37), fix_optimization());
}

Check judge_asserts(const App& app) {
  const auto variant = std::ranges::find_if(app.variants, &Variant::asserts);
  if (variant == app.variants.end()) {
    return ruled_out("asserts", "the kernels are compiled with NDEBUG");
  }
  return found("asserts", Severity::minor, variant->name + " is compiled without NDEBUG, so its asserts run",
               unmeasured("small by itself, but the mark of a debug build"), fix_optimization());
}

std::string why_unseen(const App& app) {
  if (app.kind == App::Kind::process) {
    return "ggml's CPU kernels are not among the files that it was seen to load";
  }
  if (app.arch.empty()) {
    return "there is no Arm or x86 code here. If the app has split APKs, name them too.";
  }
  return app.arch == "arm64" || app.arch == "x86_64"
             ? "ggml's CPU kernels are not in these files. Name the library that holds them, such as libggml-cpu.so."
             : "only arm64 and x86-64 code can be read";
}

} // namespace

Checks judge_app(const App& app, const DeviceFacts* device) {
  if (device != nullptr && device->arch != app.arch) {
    device = nullptr;
  }
  const bool wide = app.arch == "arm64" || app.arch == "x86_64";
  const bool seen = !app.variants.empty();
  const auto unseen = [&](const char* id) { return unknown(id, why_unseen(app)); };
  Checks checks{
      seen ? judge_optimization(app) : unseen("optimization"),
      seen && wide ? judge_features(app, device) : unseen("cpu-features"),
      seen && wide ? judge_illegal_instructions(app, device) : unseen("illegal-instructions"),
      seen ? judge_asserts(app) : unseen("asserts"),
      judge_abi(app),
  };
  if (app.kind == App::Kind::build_folder) {
    checks.push_back(ruled_out("stale-builds", app.stale_folders.empty()
                                                   ? "there is one build folder for " + app.arch
                                                   : fmt::format("judged {}, the last one built; ignored {}",
                                                                 app.current_folder, list_some(app.stale_folders))));
    checks.push_back(
        unknown("missing-libraries", "compile commands do not show whether an app loads, but its APK does"));
  } else if (app.kind != App::Kind::process && wide && !app.libraries.empty()) {
    checks.push_back(judge_libraries(app, device));
    if (app.arch == "arm64") {
      checks.push_back(judge_page_alignment(app));
    }
  }
  return checks;
}

} // namespace armdyno::doctor
