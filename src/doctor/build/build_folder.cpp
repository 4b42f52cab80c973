#include "doctor/build/build_folder.hpp"

#include "doctor/build/compile_commands.hpp"
#include "doctor/folders.hpp"
#include "util/error.hpp"

#include <algorithm>

namespace armdyno::doctor {
namespace {

struct BuildFolder {
  std::string name;
  fs::file_time_type last_used;
  App app;
};

// build.ninja comes first, as it is what runs: a compile database is only written on request, and can be older.
std::vector<CompileCommand> read_commands(const fs::path& folder) {
  std::vector<CompileCommand> commands;
  if (has_file(folder, "build.ninja")) {
    commands = parse_build_ninja(read_file(folder / "build.ninja"));
  }
  if (commands.empty() && has_file(folder, "compile_commands.json")) {
    const auto path = folder / "compile_commands.json";
    commands = parse_compile_database(read_file(path), path);
  }
  if (commands.empty() && has_file(folder, "Makefile") && has_file(folder, "CMakeCache.txt")) {
    walk(folder, [&](const fs::path& each) {
      if (has_file(each, "flags.make")) {
        std::ranges::move(parse_flags_make(read_file(each / "flags.make"), each.stem()), std::back_inserter(commands));
      }
      return each.extension() == ".dir";
    });
  }
  return commands;
}

// Ninja appends to its log on every build that does anything.
fs::file_time_type last_used(const fs::path& folder) {
  auto latest = fs::file_time_type::min();
  for (const char* name : {".ninja_log", "build.ninja", "compile_commands.json", "Makefile"}) {
    std::error_code missing;
    latest = std::max(latest, last_write_time(folder / name, missing));
  }
  return latest;
}

} // namespace

std::optional<App> inspect_build_folders(const fs::path& root) {
  std::vector<BuildFolder> folders;
  walk(root, [&](const fs::path& folder) {
    // Gradle keeps copies of the compile database for editors under .cxx/tools.
    if (folder.filename() == "tools" && folder.parent_path().filename() == ".cxx") {
      return true;
    }
    const auto commands = read_commands(folder);
    if (!commands.empty()) {
      folders.push_back({folder.lexically_relative(root), last_used(folder), describe_commands(commands)});
    }
    return !commands.empty() && has_file(folder, "CMakeCache.txt");
  });
  if (folders.empty()) {
    return {};
  }
  const auto rank = [](const BuildFolder& folder) {
    return std::tuple(folder.app.arch == "arm64", folder.last_used, folder.name);
  };
  std::ranges::sort(folders, std::greater(), rank);
  App app = folders[0].app;
  app.current_folder = folders[0].name;
  for (const auto& [name, time, other] : folders) {
    if (name != app.current_folder && other.arch == app.arch) {
      const bool optimized = std::ranges::all_of(other.variants, &Variant::optimized);
      app.stale_folders.push_back(fmt::format("{} ({})", name, optimized ? "optimized" : "-O0"));
    }
  }
  return app;
}

} // namespace armdyno::doctor
