#include "doctor/targets.hpp"

#include "cache/file_hash.hpp"
#include "doctor/binary/archive.hpp"
#include "doctor/binary/elf.hpp"
#include "doctor/binary/layout.hpp"
#include "doctor/binary/library.hpp"
#include "doctor/build/build_folder.hpp"
#include "doctor/build/compile_commands.hpp"
#include "doctor/checks/check.hpp"
#include "doctor/folders.hpp"
#include "doctor/live/sampler.hpp"
#include "model/gguf/parts.hpp"
#include "model/source/stand_ins.hpp"
#include "results/run.hpp"
#include "util/text.hpp"

#include <algorithm>

namespace armdyno::doctor {
namespace {

using Paths = std::vector<fs::path>;

constexpr const char* k_accepted = "Name an APK, AAB, AAR, .so, executable, GGUF, installed package, or a folder that "
                                   "holds one, such as a project, a build or a run. Unpack other archives first.";
constexpr std::string_view k_means_its_folder = " AndroidManifest.xml build.gradle build.gradle.kts settings.gradle "
                                                "settings.gradle.kts CMakeLists.txt CMakeCache.txt build.ninja ";

template <typename Keep> Paths only(Paths paths, const Keep& keep) {
  std::erase_if(paths, std::not_fn(keep));
  return paths;
}

auto ending_in(std::string_view extensions) {
  return [=](const fs::path& path) {
    return path.has_extension() && std::ranges::contains(words(extensions), lowercase(path.extension().string()));
  };
}

// The names that Android, bundletool and app stores give to the parts of one app.
bool is_part_of_an_app(const fs::path& path) {
  const auto name = path.filename().string();
  return name.ends_with(".apk") &&
         (name == "base.apk" || name.starts_with("base-master") || name.starts_with("base-arm") ||
          name.starts_with("split_") || name.starts_with("config."));
}

// Of a project's packages, the last one made that is meant for phones.
fs::path current_package(const Paths& packages) {
  return std::ranges::max(packages, {}, [](const fs::path& path) {
    const auto name = path.filename().string();
    return std::tuple(!name.contains("androidTest"), !name.contains("-x86") && !name.contains("-armeabi"),
                      last_write_time(path));
  });
}

// Folders such as src/main/jniLibs, which hold a folder for each ABI. What a build copies from them is left out.
Paths prebuilt_folders(const fs::path& project, const Paths& libraries) {
  std::set<fs::path> folders;
  for (const auto& library : libraries) {
    const auto path = "/" + library.lexically_relative(project).string();
    if (!abi_of(path).empty() && !path.contains("/build/") && !path.contains("/.cxx/")) {
      folders.insert(library.parent_path().parent_path());
    }
  }
  return {folders.begin(), folders.end()};
}

class Resolver {
public:
  std::vector<Target> targets;

  void add(const fs::path& path) {
    if (is_directory(path)) {
      add_folder(path);
    } else if (is_regular_file(path)) {
      add_file(path);
    } else if (exists(path)) {
      throw InputError(path.string() + " is not an ordinary file", k_accepted);
    } else if (!is_package_name(path.string()) ||
               ending_in(".apk .apks .xapk .aab .aar .so .zip .whl .gguf .json")(path)) {
      throw InputError(fmt::format("there is no file or folder called '{}'", path.string()), k_accepted);
    } else if (is_new(path)) {
      targets.push_back({Target::Kind::package, path});
    }
  }

private:
  bool is_new(const fs::path& path) { return m_seen.insert(fs::weakly_canonical(path)).second; }
  void add_app(const fs::path& name, App app) { targets.push_back({Target::Kind::app, name, {}, std::move(app)}); }

  void add_file(const fs::path& path) {
    const MappedFile file(path);
    const auto folder = path.has_parent_path() ? path.parent_path() : ".";
    refuse_stand_in(file.bytes(), path);
    if (is_zip(file.bytes())) {
      add_archives(path, is_part_of_an_app(path) ? only(files_below(folder, 0), is_part_of_an_app) : Paths{path});
    } else if (file.bytes().starts_with("GGUF")) {
      if (const auto parts = gguf_parts(path); is_new(parts[0])) {
        targets.push_back({Target::Kind::model, path, {parts.begin(), parts.end()}});
      }
    } else if (path.filename() == k_results_name || k_means_its_folder.contains(" " + path.filename().string() + " ")) {
      add_folder(folder);
    } else if (is_new(path)) {
      add_app(path, is_elf(file.bytes()) ? inspect_with_dependencies(path) : inspect_compile_database(file, path));
    }
  }

  static App inspect_compile_database(const MappedFile& file, const fs::path& path) {
    if (path.extension() != ".json") {
      throw InputError(path.string() + " is not a zip archive, an ELF file or a GGUF", k_accepted);
    }
    const auto commands = parse_compile_database(file.bytes(), path);
    if (commands.empty()) {
      throw InputError(path.string() + " compiles none of ggml's CPU backend",
                       "If that is prebuilt, name its library.");
    }
    return describe_commands(commands);
  }

  void add_archives(const fs::path& name, const Paths& parts) {
    if (is_new(parts.at(0))) {
      add_app(name, inspect_archive_files(parts));
    }
  }

  // Says so under the folder's first target, unless that was already named.
  void pass_over(const Paths& files, size_t target) {
    if (!files.empty() && target < targets.size()) {
      targets[target].app.skipped.push_back("the other files here: " + list_some({files.begin(), files.end()}));
    }
  }

  void add_folder(const fs::path& folder) {
    const auto own = files_below(folder, 0);
    if (!is_new(folder)) {
      return;
    }
    if (const auto parts = only(own, is_part_of_an_app); !parts.empty()) {
      const auto first = targets.size();
      add_archives(folder, parts);
      pass_over(only(only(own, ending_in(".apk .aab .aar .so .gguf")), std::not_fn(is_part_of_an_app)), first);
      return;
    }
    if (!is_unpacked_archive(folder) && add_project(folder, own)) {
      return;
    }
    if (auto app = inspect_libraries_in(folder); !app.arch.empty()) {
      add_app(folder, std::move(app));
      return;
    }
    const auto models = only(own, [](const fs::path& path) {
      return path.extension() == ".gguf" || path.filename().string().contains(".gguf.part1of");
    });
    if (models.empty() && has_file(folder, k_results_name)) {
      recommendation_of(load_run(folder)); // which says why a run has no model
    }
    if (models.empty()) {
      throw InputError(folder.string() +
                           " holds no CMake or Gradle build of ggml's CPU backend, and no package, library or GGUF",
                       "Build the project first, or name its APK or library.");
    }
    std::ranges::for_each(models, [&](const fs::path& model) { add_file(model); });
  }

  // Its compile commands, its package and its prebuilt libraries. Returns whether it has any of those.
  bool add_project(const fs::path& folder, const Paths& own) {
    const auto files = files_below(folder, k_project_depth);
    const auto libraries = only(files, ending_in(".so"));
    const auto made = only(files, ending_in(".apk .aab"));
    auto build = inspect_build_folders(folder);
    auto packages = only(own, ending_in(".apk .apks .xapk .aab .aar"));
    auto prebuilt =
        prebuilt_folders(folder, only(libraries, [](auto& path) { return has_engine_name(path.filename().string()); }));
    if (packages.empty() && !made.empty()) {
      packages = {current_package(made)};
    }
    if (!build && packages.empty() && prebuilt.empty()) {
      prebuilt = prebuilt_folders(folder, libraries);
      packages = only(files, ending_in(".aar"));
    }
    const auto first = targets.size();
    if (build) {
      add_app(folder, std::move(*build));
    }
    std::ranges::for_each(packages, [&](const fs::path& package) { add_file(package); });
    std::ranges::for_each(prebuilt, [&](const fs::path& each) { add_app(each, inspect_libraries_in(each)); });
    auto others =
        only(made, [&](auto& path) { return !std::ranges::contains(packages, path) && !is_part_of_an_app(path); });
    std::ranges::copy_if(own, std::back_inserter(others), ending_in(".gguf .so"));
    pass_over(others, first);
    return build || !packages.empty() || !prebuilt.empty();
  }

  std::set<fs::path> m_seen;
};

} // namespace

std::vector<Target> resolve_targets(const std::vector<std::string>& names) {
  Resolver resolver;
  for (const auto& name : names) {
    resolver.add(name);
  }
  return std::move(resolver.targets);
}

bool was_tuned_for(const fs::path& gguf, const DeviceFacts& device) {
  try {
    const auto run = load_run(fs::absolute(gguf).parent_path()).run;
    if (!run.recommendation || pick_for(run, device) == nullptr) {
      return false;
    }
    const auto& chosen = run.file(run.recommendation->model);
    return chosen.method != "given" && chosen.bytes == fs::file_size(gguf) && chosen.sha256 == file_sha256(gguf);
  } catch (const InputError&) {
    return false; // most files lie in no run's folder
  }
}

} // namespace armdyno::doctor
