#pragma once

#include "doctor/app.hpp"
#include "util/file.hpp"

namespace armdyno::doctor {

struct Target {
  enum class Kind { archives, program, folder, model, package };

  Kind kind;
  std::string name;            // as the user gave it
  std::vector<fs::path> paths; // several for an APK with splits; none for a package
};

// Tells files apart by their content. An APK's splits join it, named or not, and a split GGUF is joined in the cache.
// Throws InputError for anything else.
std::vector<Target> resolve_targets(const std::vector<std::string>& names);

// Of archives, a program or a folder.
App inspect_target(const Target& target);
App inspect_archive_files(const std::vector<fs::path>& paths);

} // namespace armdyno::doctor
