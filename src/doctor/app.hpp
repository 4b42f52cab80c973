#pragma once

#include "doctor/binary/machine_code.hpp"

#include <cstdint>
#include <optional>
#include <vector>

namespace armdyno::doctor {

// One compilation of ggml's CPU kernels, as its machine code or its compile commands show it.
struct Variant {
  std::string name;   // of the library or CMake target
  std::string family; // an app loads one variant of each family
  bool optimized = true;
  std::string optimization_evidence;
  bool asserts = false;
  std::optional<Features> required; // used without asking the CPU; absent if the flags leave it to the compiler
  Features dispatched;              // KleidiAI's, used only where the CPU has them
  std::string arch_flag;            // in a build folder, the last -march or -mcpu
  bool kleidiai = false;
  std::optional<bool> repack; // absent if nothing shows whether it is on
};

struct Library {
  std::string name;
  std::string arch;
  std::vector<std::string> needed;
  std::vector<std::string> search_path; // its RUNPATH or RPATH
  uint64_t page_alignment = 0;          // the least over its segments
  std::optional<Variant> variant;
};

// All that was seen of one program, before any verdict.
struct App {
  enum class Kind {
    package, // an APK or AAB: everything that it may load is inside
    files,   // libraries or programs, which may count on others
    process, // what a running program has loaded
    build_folder,
  };

  Kind kind = Kind::files;
  std::string arch; // of what was inspected; empty if there was no native code
  std::vector<std::string> abis;
  std::vector<Library> libraries;
  std::vector<Variant> variants;
  std::string current_folder;             // of several build folders, the one judged
  std::vector<std::string> stale_folders; // and the others, described

  void add(Library library) {
    if (arch.empty()) {
      arch = library.arch;
    }
    if (library.variant) {
      variants.push_back(*library.variant);
    }
    libraries.push_back(std::move(library));
  }
};

} // namespace armdyno::doctor
