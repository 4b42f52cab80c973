#include "doctor/checks/judge_app.hpp"

#include "doctor/checks/build_fixes.hpp"
#include "util/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

namespace armdyno::doctor {
namespace {

constexpr uint64_t k_large_page_bytes = 16384;
constexpr size_t k_most_listed = 4;

// The NDK's stable libraries, those that vendors publish to apps, and the base of a Linux system.
constexpr std::string_view k_system_libraries =
    " libaaudio libamidi libandroid libbinder_ndk libc libcamera2ndk libdl libEGL libGLESv1_CM libGLESv2 libGLESv3"
    " libicu libjnigraphics liblog libm libmediandk libnativehelper libnativewindow libneuralnetworks libOpenMAXAL"
    " libOpenSLES libstdc++ libsync libvulkan libz libOpenCL libcdsprpc libadsprpc"
    " libpthread librt libgcc_s ld-linux-aarch64 ld-linux-x86-64 ";

std::string list_some(std::vector<std::string> items, std::string_view separator = ", ") {
  if (items.size() > k_most_listed) {
    items[k_most_listed - 1] = fmt::format("and {} more", items.size() - k_most_listed + 1);
    items.resize(k_most_listed);
  }
  return join(items, separator);
}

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

// Follows what the libraries of llama.cpp and ggml need. Other libraries' needs are not our subject.
Check judge_libraries(const App& app) {
  std::map<std::string, const Library*> by_name;
  std::vector<const Library*> queue;
  for (const auto& library : app.libraries) {
    by_name[library.name] = &library;
    const auto is_ours = [](const std::string& name) { return contains(name, "ggml") || contains(name, "llama"); };
    if (library.variant || is_ours(library.name) || std::ranges::any_of(library.needed, is_ours)) {
      queue.push_back(&library);
    }
  }
  if (queue.empty()) {
    return unknown("missing-libraries", "no library of ggml was found");
  }
  std::set<std::string> seen;
  std::vector<std::string> absences;
  std::set<std::string> fixes;
  for (size_t next = 0; next < queue.size(); ++next) {
    for (const auto& name : queue[next]->needed) {
      if (!seen.insert(name).second || contains(k_system_libraries, " " + name.substr(0, name.find('.')) + " ")) {
        continue;
      }
      if (by_name.contains(name)) {
        queue.push_back(by_name[name]);
      } else {
        absences.push_back(fmt::format("{} needs {}", queue[next]->name, name));
        fixes.insert(fix_missing_library(name));
      }
    }
  }
  if (absences.empty()) {
    return ruled_out("missing-libraries", "all that ggml needs is here or part of the system");
  }
  if (app.kind != App::Kind::package) {
    return unknown("missing-libraries", list_some(absences) + ", which must come from elsewhere");
  }
  return found("missing-libraries", Severity::error, list_some(absences) + ", which neither the app nor Android has",
               fatal("the library cannot load: expect an UnsatisfiedLinkError"),
               join({fixes.begin(), fixes.end()}, "\n"));
}

Check judge_page_alignment(const App& app) {
  std::vector<std::string> misaligned;
  for (const auto& library : app.libraries) {
    if (library.page_alignment < k_large_page_bytes) {
      misaligned.push_back(library.name);
    }
  }
  if (misaligned.empty()) {
    return ruled_out("page-alignment", "every segment is aligned to 16 KB or more");
  }
  return found("page-alignment", Severity::warning, "aligned to less than 16 KB: " + list_some(misaligned),
               fatal("none on most phones, but those with 16 KB pages refuse to load it"), fix_page_alignment());
}

Check judge_abi(const App& app) {
  if (app.arch.empty() || app.arch == "other") {
    return unknown("abi", "no Arm or x86 code was seen");
  }
  const auto built_for = app.abis.empty() ? app.arch : join(app.abis, ", ");
  if (app.arch == "arm" || app.arch == "x86") {
    return found("abi", Severity::error, "there is only 32-bit code: " + built_for,
                 unmeasured("no dotprod or repack kernels, under 4 GB of memory, and 64-bit-only phones refuse it"),
                 fix_abi());
  }
  if (app.kind == App::Kind::package && app.arch != "arm64") {
    return found("abi", Severity::error, "there is no code for phones, only " + built_for,
                 fatal("it runs on emulators alone"), fix_abi());
  }
  return ruled_out("abi", "built for " + built_for);
}

std::string why_unseen(const App& app) {
  if (app.kind == App::Kind::process) {
    return "ggml's CPU kernels are not among the files that it was seen to load";
  }
  if (app.arch.empty()) {
    return "there is no native code here. If the app has split APKs, name them too.";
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
  } else if (app.kind != App::Kind::process && wide && !app.libraries.empty()) {
    checks.push_back(judge_libraries(app));
    if (app.arch == "arm64") {
      checks.push_back(judge_page_alignment(app));
    }
  }
  return checks;
}

} // namespace armdyno::doctor
