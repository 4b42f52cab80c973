#include "doctor/binary/library.hpp"

#include "doctor/binary/kernel_finder.hpp"
#include "util/file.hpp"
#include "util/text.hpp"

#include <algorithm>

namespace armdyno::doctor {
namespace {

// libggml-cpu-android_armv8.2_1.so and librnllama_v8_2_dotprod.so belong to "libggml" and "librnllama".
std::string family_of(const std::string& name) {
  return name.substr(0, name.find_first_of("-_.", std::string_view("lib_").size()));
}

void judge_code(Variant& variant, const std::string& arch, const std::vector<KernelCode>& kernels) {
  struct Tally {
    int all = 0;
    int unoptimized = 0;
    bool mostly() const { return 2 * unoptimized > all; }
  } c, cxx;
  variant.required.emplace();
  for (const auto& kernel : kernels) {
    auto& tally = kernel.quantized ? c : cxx;
    ++tally.all;
    tally.unoptimized += is_unoptimized(arch, kernel.code) ? 1 : 0;
    variant.required->merge(features_used(arch, kernel.code));
  }
  variant.optimized = !c.mostly() && !cxx.mostly();
  if (variant.optimized) {
    variant.optimization_evidence = fmt::format("{} of {} kernels keep their variables in registers",
                                                kernels.size() - c.unoptimized - cxx.unoptimized, kernels.size());
    return;
  }
  const bool both = c.mostly() == cxx.mostly() || c.all == 0 || cxx.all == 0;
  variant.optimization_evidence =
      fmt::format("{} of {} kernels keep every variable on the stack, as at -O0{}", c.unoptimized + cxx.unoptimized,
                  kernels.size(), both ? "" : fmt::format(" (those written in {})", c.mostly() ? "C" : "C++"));
}

std::optional<Variant> find_variant(const Elf& elf, const Library& library) {
  const auto kernels = find_kernels(elf);
  if (kernels.empty()) {
    return {};
  }
  Variant variant{.name = library.name, .family = family_of(library.name)};
  judge_code(variant, library.arch, kernels);
  // The text of a plain assert() in the kernels. GGML_ASSERT's are in every build.
  variant.asserts = contains(elf.bytes(), "nrc == 1") || contains(elf.bytes(), "n % qk == 0");
  if (contains(elf.bytes(), "CPU_REPACK") || contains(elf.bytes(), "CPU_AARCH64")) {
    variant.repack = true;
  }
  variant.kleidiai = contains(elf.bytes(), "CPU_KLEIDIAI");
  const auto code = std::ranges::max(elf.loaded_segments(), {}, [](const Elf64_Phdr& segment) {
    return (segment.p_flags & PF_X) != 0 ? segment.p_filesz : 0;
  });
  if (variant.kleidiai && library.arch == "arm64") {
    variant.dispatched = matrix_kernels_in(elf.at(code.p_vaddr));
  }
  return variant;
}

std::optional<Library> inspect_file(const fs::path& path) {
  const MappedFile file(path);
  return is_elf(file.bytes()) ? std::optional(inspect_library(file.bytes(), path.filename(), path)) : std::nullopt;
}

std::vector<fs::path> dependencies_of(const Library& library, const fs::path& folder) {
  std::vector<fs::path> folders{folder};
  for (const auto& entry : library.search_path) {
    folders.emplace_back(replace_all(replace_all(entry, "${ORIGIN}", "$ORIGIN"), "$ORIGIN", folder.string()));
  }
  std::vector<fs::path> paths;
  std::error_code unreadable;
  for (const auto& name : library.needed) {
    const auto home =
        std::ranges::find_if(folders, [&](auto& each) { return is_regular_file(each / name, unreadable); });
    if (home != folders.end()) {
      paths.push_back(*home / name);
    }
  }
  // ggml's registry opens CPU backends by name at run time.
  if (library.name.starts_with("libggml.so")) {
    std::set<fs::path> neighbours{fs::directory_iterator(folder), {}};
    std::ranges::copy_if(neighbours, std::back_inserter(paths), [&](const fs::path& path) {
      return path.filename().string().starts_with("libggml-cpu") && path.extension() == ".so" &&
             is_regular_file(path, unreadable);
    });
  }
  return paths;
}

} // namespace

Library inspect_library(std::string_view bytes, const std::string& name, const std::string& source) {
  Library library{.name = name, .arch = elf_arch(bytes, source)};
  if (library.arch != "arm64" && library.arch != "x86_64") {
    return library;
  }
  const Elf elf(bytes, source);
  if (elf.loaded_segments().empty()) {
    throw InputError(source + " is not a linked program or library", "Name the .so file or program made from it.");
  }
  library.needed = elf.dynamic_strings(DT_NEEDED);
  for (const int64_t tag : {DT_RUNPATH, DT_RPATH}) {
    if (const auto lists = elf.dynamic_strings(tag); !lists.empty()) {
      const auto folders = split(lists.front(), ':');
      library.search_path.insert(library.search_path.end(), folders.begin(), folders.end());
    }
  }
  library.page_alignment = std::ranges::min(elf.loaded_segments(), {}, &Elf64_Phdr::p_align).p_align;
  library.variant = find_variant(elf, library);
  return library;
}

App inspect_files(const std::vector<fs::path>& paths) {
  App app;
  for (const auto& path : paths) {
    if (auto library = inspect_file(path); library && (app.arch.empty() || library->arch == app.arch)) {
      app.add(std::move(*library));
    }
  }
  return app;
}

App inspect_with_dependencies(const fs::path& path) {
  App app;
  std::vector<fs::path> queue{path};
  std::set<fs::path> seen{fs::canonical(path)};
  for (size_t next = 0; next < queue.size(); ++next) {
    auto library = inspect_file(queue[next]);
    if (!library || (next > 0 && library->arch != app.arch)) {
      continue;
    }
    for (const auto& dependency : dependencies_of(*library, fs::canonical(queue[next]).parent_path())) {
      if (seen.insert(fs::canonical(dependency)).second) {
        queue.push_back(dependency);
      }
    }
    app.add(std::move(*library));
  }
  return app;
}

} // namespace armdyno::doctor
