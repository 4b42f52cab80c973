#include "doctor/targets.hpp"

#include "doctor/binary/archive.hpp"
#include "doctor/binary/elf.hpp"
#include "doctor/binary/library.hpp"
#include "doctor/build/build_folder.hpp"
#include "doctor/live/sampler.hpp"
#include "model/source/model_folder.hpp"
#include "model/source/source.hpp"
#include "model/source/stand_ins.hpp"
#include "util/text.hpp"

#include <algorithm>
#include <deque>

namespace armdyno::doctor {
namespace {

constexpr const char* k_accepted = "Name an APK, AAB, AAR, .so, executable, GGUF, build folder or installed package.";

template <typename Keep> std::vector<fs::path> files_in(const fs::path& folder, const Keep& keep) {
  std::set<fs::path> files;
  for (const auto& entry : fs::directory_iterator(folder)) {
    if (entry.is_regular_file() && keep(entry.path())) {
      files.insert(fs::canonical(entry));
    }
  }
  return {files.begin(), files.end()};
}

// The names that Android, bundletool and app stores give to the parts of one app.
bool is_part_of_an_app(const fs::path& path) {
  const auto name = path.filename().string();
  return name.ends_with(".apk") &&
         (name == "base.apk" || name.starts_with("base-master") || name.starts_with("base-arm") ||
          name.starts_with("split_") || name.starts_with("config."));
}

bool has_file_extension(const std::string& name) {
  return contains(" .apk .apks .xapk .aab .aar .so .zip .whl .gguf ",
                  " " + fs::path(lowercase(name)).extension().string() + " ");
}

Target resolve(const std::string& name) {
  const fs::path path(name);
  if (!exists(path)) {
    if (is_package_name(name) && !has_file_extension(name)) {
      return {Target::Kind::package, name};
    }
    throw InputError(fmt::format("there is no file or folder called '{}'", name), k_accepted);
  }
  if (is_directory(path)) {
    return {Target::Kind::folder, name, {path}};
  }
  if (!is_regular_file(path)) {
    throw InputError(name + " is not an ordinary file", k_accepted);
  }
  const MappedFile file(path);
  if (is_zip(file.bytes())) {
    const auto folder = fs::absolute(path).parent_path();
    return {Target::Kind::archives, name,
            is_part_of_an_app(path) ? files_in(folder, is_part_of_an_app) : std::vector{path}};
  }
  if (is_elf(file.bytes())) {
    return {Target::Kind::program, name, {path}};
  }
  if (file.bytes().starts_with("GGUF")) {
    return {Target::Kind::model, name, {gguf_parts(name).size() > 1 ? prepare_model(name).gguf : path}};
  }
  refuse_stand_in(file.bytes(), name);
  throw InputError(name + " is not a zip archive, an ELF file or a GGUF", k_accepted);
}

App inspect_folder(const fs::path& folder) {
  if (auto app = inspect_build_folders(folder)) {
    return *app;
  }
  if (const auto parts = files_in(folder, is_part_of_an_app); !parts.empty()) {
    return inspect_archive_files(parts);
  }
  if (auto app = inspect_files(files_in(folder, [](auto& path) { return path.extension() != ".o"; }));
      !app.arch.empty()) {
    return app;
  }
  throw InputError(folder.string() + " holds no CMake or Gradle build of ggml's CPU backend, and no libraries",
                   "Build the project first, or name its APK or library.");
}

} // namespace

std::vector<Target> resolve_targets(const std::vector<std::string>& names) {
  std::vector<Target> targets;
  for (const auto& name : names) {
    auto target = resolve(name);
    if (std::ranges::none_of(targets, [&](auto& other) {
          return other.name == name || (!other.paths.empty() && other.paths == target.paths);
        })) {
      targets.push_back(std::move(target));
    }
  }
  return targets;
}

App inspect_archive_files(const std::vector<fs::path>& paths) {
  std::deque<MappedFile> files;
  std::vector<ArchiveBytes> archives;
  archives.reserve(paths.size());
  for (const auto& path : paths) {
    archives.push_back({files.emplace_back(path).bytes(), path});
  }
  return inspect_archives(archives);
}

App inspect_target(const Target& target) {
  if (target.kind == Target::Kind::archives) {
    return inspect_archive_files(target.paths);
  }
  return target.kind == Target::Kind::folder ? inspect_folder(target.paths[0])
                                             : inspect_with_dependencies(target.paths[0]);
}

} // namespace armdyno::doctor
