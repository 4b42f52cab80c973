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
  bool gains_from_fp16 = true;      // newer versions of ggml widen F16 to F32 instead
  bool kleidiai = false;
  std::optional<bool> repack; // absent if nothing shows whether it is on
  std::string macro_prefix;   // what a wrapper's copy of ggml puts before GGML_, such as llama.rn's LM_
};

// A file that is code, or is named as a library.
struct Library {
  std::string name;
  std::string path; // in its archive or folder
  std::string arch; // as elf_arch gives it; "GGUF" for a model, and empty for any other file
  std::string soname;
  std::vector<std::string> needed;
  std::vector<std::string> search_path; // its RUNPATH or RPATH
  std::set<std::string> imports;        // of ggml's and llama.cpp's symbols
  std::set<std::string> exports;
  uint64_t page_alignment = 0; // the least over its segments
  std::optional<Variant> variant;

  bool runs_on_a_cpu() const { return arch.starts_with("arm") || arch.starts_with("x86"); }
  std::string content() const { return arch.empty() ? "no ELF file" : arch == "GGUF" ? "a GGUF" : arch + " code"; }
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
  bool android = false; // it is laid out for Android, whatever it was built for
  std::string arch;     // of what was inspected; empty if there was no Arm or x86 code
  std::vector<std::string> abis;
  std::vector<Library> libraries;
  std::vector<Library> strays; // not of that architecture
  std::vector<Variant> variants;
  std::string engine_for_other_abi;       // the path of one such library, unread
  std::vector<std::string> skipped;       // whatever was not read, described
  std::string current_folder;             // of several build folders, the one judged
  std::vector<std::string> stale_folders; // and the others, described

  void add(Library library);
};

} // namespace armdyno::doctor
