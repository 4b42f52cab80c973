// Whether an app's libraries can be installed and loaded at all.
#include "doctor/binary/layout.hpp"
#include "doctor/checks/app.hpp"
#include "doctor/checks/fixes.hpp"
#include "util/text.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace armdyno::doctor {
namespace {

constexpr uint64_t k_large_page_bytes = 16384;

// The NDK's stable libraries, and those that some phones' makers publish to apps. All end in ".so".
constexpr std::string_view k_android_libraries =
    " libaaudio libamidi libandroid libbinder_ndk libc libcamera2ndk libdl libEGL libGLESv1_CM libGLESv2 libGLESv3"
    " libicu libjnigraphics liblog libm libmediandk libnativehelper libnativewindow libneuralnetworks libOpenMAXAL"
    " libOpenSLES libstdc++ libsync libvulkan libz ";
constexpr std::string_view k_vendor_libraries = " libOpenCL libcdsprpc libadsprpc ";
// The base of a Linux system. These end in a version, as libc.so.6 does.
constexpr std::string_view k_linux_libraries =
    " libc libm libdl libpthread librt libstdc++ libgcc_s libz ld-linux-aarch64 ld-linux-x86-64 ";

bool is_among(std::string_view stems, const std::string& name) {
  return name.ends_with(".so") && stems.contains(" " + name.substr(0, name.size() - 3) + " ");
}

bool is_of_linux(const std::string& name) {
  return name.contains(".so.") && k_linux_libraries.contains(" " + name.substr(0, name.find('.')) + " ");
}

bool is_engine(const Library& library) {
  return library.variant || has_engine_name(library.name) || std::ranges::any_of(library.needed, has_engine_name);
}

bool is_asset(const Library& library) {
  const std::string path = "/" + library.path;
  return path.contains("/assets/") || path.contains("/res/");
}

// Of a package, Android installs lib/<abi>/ alone.
bool is_installed(const Library& library, const App& app) {
  return app.kind != App::Kind::package ||
         (!is_asset(library) && !abi_of(library.path).empty() &&
          ("/" + library.path).ends_with(fmt::format("/lib/{}/{}", abi_of(library.path), library.name)));
}

bool is_needed(const Library& library, const App& app) {
  return std::ranges::any_of(app.libraries,
                             [&](auto& other) { return std::ranges::contains(other.needed, library.name); });
}

const Library* provider_of(const std::string& name, const Library& user, const App& app) {
  const auto provider = std::ranges::find_if(app.libraries, [&](const Library& each) {
    return app.android ? each.name == name && name.ends_with(".so") && (is_installed(each, app) || is_asset(user))
                       : each.name == name || each.soname == name;
  });
  return provider == app.libraries.end() ? nullptr : &*provider;
}

// One of several variants, or a backend that ggml opens by name, may fail to load and leave the app working.
bool is_optional(const Library& library, const App& app) {
  return library.variant ? std::ranges::count(app.variants, library.variant->family, &Variant::family) > 1
                         : library.name.starts_with("libggml-") && !is_needed(library, app);
}

// Each entry says which library needs what.
struct Shortfalls {
  std::vector<std::string> absent;
  std::set<std::string> fixes;
  std::vector<std::string> from_vendor;
  std::vector<std::string> symbols; // which a library lacks that has others of their kind
};

// Follows what the libraries of llama.cpp and ggml need. Other libraries' needs are not our subject.
Shortfalls follow_needs(std::vector<const Library*> queue, const App& app) {
  Shortfalls shortfalls;
  for (size_t next = 0; next < queue.size(); ++next) {
    const Library& library = *queue[next];
    const auto needs = [&](const std::string& what) { return fmt::format("{} needs {}", library.name, what); };
    bool links_to_engine = false;
    for (const auto& name : library.needed) {
      if (const Library* provider = provider_of(name, library, app)) {
        links_to_engine |=
            std::ranges::any_of(library.imports, [&](auto& each) { return provider->exports.contains(each); });
        if (!std::ranges::contains(queue, provider)) {
          queue.push_back(provider);
        }
      } else if (is_among(k_vendor_libraries, name)) {
        if (!is_optional(library, app)) {
          shortfalls.from_vendor.push_back(needs(name));
        }
      } else if (!is_among(k_android_libraries, name) && !is_of_linux(name)) {
        shortfalls.absent.push_back(needs(name));
        shortfalls.fixes.insert(fix_missing_library(name));
      }
    }
    const auto undefined = std::ranges::find_if(library.imports, [&](const std::string& symbol) {
      return std::ranges::none_of(app.libraries, [&](auto& each) { return each.exports.contains(symbol); });
    });
    if (links_to_engine && undefined != library.imports.end()) {
      shortfalls.symbols.push_back(needs(*undefined));
    }
  }
  return shortfalls;
}

std::vector<std::string> linux_needs(const App& app) {
  std::vector<std::string> needs;
  for (const auto& library : app.libraries) {
    std::vector<std::string> names;
    std::ranges::copy_if(library.needed, std::back_inserter(names), is_of_linux);
    if (!names.empty() && (is_engine(library) || is_installed(library, app))) {
      needs.push_back(fmt::format("{} needs {}", library.name, join(names, ", ")));
    }
  }
  return needs;
}

Check cannot_load(const char* id, std::string evidence, std::string fix) {
  return found(id, Severity::error, std::move(evidence),
               fatal("the library cannot load: expect an UnsatisfiedLinkError"), std::move(fix));
}

// Code for Qualcomm's DSP, models and other programs' data do belong beside an ABI's libraries.
std::vector<std::string> impostors(const App& app) {
  std::vector<std::string> evidence;
  for (const auto& stray : app.strays) {
    const bool in_abi_folder = app.android && !abi_of(stray.path).empty() && is_installed(stray, app);
    const bool is_wrong =
        stray.runs_on_a_cpu() || (is_engine(stray) && stray.arch != "Hexagon" && stray.arch != "GGUF");
    if (in_abi_folder && is_wrong) {
      evidence.push_back(fmt::format("{} is {}", stray.path, stray.content()));
    }
  }
  return evidence;
}

} // namespace

Check judge_abi(const App& app) {
  if (app.arch.empty()) {
    return unknown("abi", "no Arm or x86 code was seen");
  }
  if (const auto evidence = impostors(app); !evidence.empty()) {
    return cannot_load("abi", fmt::format("{}, where there must be {} code", list_some(evidence), app.arch),
                       fix_toolchain());
  }
  const auto built_for = app.abis.empty() ? app.arch : join(app.abis, ", ");
  if (app.arch == "arm" || app.arch == "x86") {
    return found("abi", Severity::error, "there is only 32-bit code: " + built_for,
                 unmeasured("no dotprod or repack kernels, under 4 GB of memory, and 64-bit-only phones refuse it"),
                 fix_abi());
  }
  if (app.android && app.arch != "arm64") {
    return found("abi", Severity::error, "there is no code for phones, only " + built_for,
                 fatal("it runs on emulators alone"), fix_abi());
  }
  if (!app.engine_for_other_abi.empty() && std::ranges::none_of(app.libraries, is_engine)) {
    return cannot_load("abi",
                       fmt::format("there is {}, but none of it for {}, which is all that a phone installs",
                                   app.engine_for_other_abi, app.abis[0]),
                       fix_abi());
  }
  const auto misplaced =
      std::ranges::find_if(app.libraries, [&](auto& each) { return is_engine(each) && !is_installed(each, app); });
  if (misplaced == app.libraries.end()) {
    return ruled_out("abi", "built for " + built_for);
  }
  const auto evidence = misplaced->path + " is outside lib/arm64-v8a/, so Android does not install it";
  return is_asset(*misplaced) ? unknown("abi", evidence + ". The app would have to unpack it.")
                              : cannot_load("abi", evidence, fix_missing_library(misplaced->name));
}

Check judge_libraries(const App& app, const DeviceFacts* device) {
  constexpr const char* id = "missing-libraries";
  const auto of_linux = linux_needs(app);
  if (!of_linux.empty() && (app.android || (device != nullptr && device->android))) {
    return cannot_load(id, "built for Linux, not with the NDK: " + list_some(of_linux, "; "), fix_toolchain());
  }
  std::vector<const Library*> engine;
  for (const auto& library : app.libraries) {
    if (is_engine(library)) {
      engine.push_back(&library);
    }
  }
  if (engine.empty()) {
    return unknown(id, "no library of ggml was found");
  }
  auto shortfalls = follow_needs(engine, app);
  const auto has = [&](const char* start) {
    return std::ranges::any_of(engine, [&](auto* each) { return each->name.starts_with(start); });
  };
  // With GGML_BACKEND_DL, nothing links to the kernels.
  if (shortfalls.absent.empty() && app.variants.empty() && has("libggml-base") && !has("libggml-cpu")) {
    shortfalls.absent = {"ggml needs a CPU backend, libggml-cpu.so"};
    shortfalls.fixes = {fix_missing_library("libggml-cpu*.so")};
  }
  if (!shortfalls.absent.empty()) {
    return app.kind != App::Kind::package
               ? unknown(id, list_some(shortfalls.absent) + ", which must come from elsewhere")
               : cannot_load(id, list_some(shortfalls.absent) + ", which neither the app nor Android has",
                             join({shortfalls.fixes.begin(), shortfalls.fixes.end()}, "\n"));
  }
  if (!shortfalls.symbols.empty()) {
    return cannot_load(id, list_some(shortfalls.symbols) + ", which the libraries beside it lack",
                       "Take libllama.so and every libggml*.so from one build. Two engines cannot share those names.");
  }
  if (!shortfalls.from_vendor.empty()) {
    return unknown(id, list_some(shortfalls.from_vendor) +
                           ", which only some phones have, and only for a manifest with <uses-native-library>");
  }
  if (std::ranges::any_of(impostors(app), has_engine_name)) {
    return unknown(id, "a library of the engine could not be read: see abi");
  }
  return ruled_out(id, of_linux.empty() ? "all that ggml needs is here or part of the system"
                                        : "all that ggml needs is here or part of Linux; it would not load on Android");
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

} // namespace armdyno::doctor
