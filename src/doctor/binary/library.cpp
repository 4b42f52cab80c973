#include "doctor/binary/library.hpp"

#include "doctor/binary/kernel_finder.hpp"
#include "doctor/binary/layout.hpp"
#include "doctor/folders.hpp"
#include "util/text.hpp"

#include <algorithm>

namespace armdyno::doctor {
namespace {

using namespace std::string_view_literals;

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

// The repack kernels are compiled whether or not they are switched on. What differs is ggml's list of its features,
// which names ARM_FMA either way and REPACK only if it is on. Linkers keep that word as the end of "CPU_REPACK".
std::optional<bool> find_repack(const Elf& elf, const std::string& arch, uint64_t code_address) {
  const auto is_listed = [&](std::string_view feature) {
    return std::ranges::any_of(elf.addresses_of(feature),
                               [&](uint64_t text) { return refers_to(elf.at(code_address), code_address, text); });
  };
  if (arch == "arm64" && is_listed("ARM_FMA\0"sv)) {
    return is_listed("REPACK\0"sv) || is_listed("AARCH64_REPACK\0"sv);
  }
  const bool has_kernels = elf.bytes().contains("CPU_REPACK") || elf.bytes().contains("CPU_AARCH64");
  return has_kernels ? std::optional(true) : std::nullopt;
}

std::optional<Variant> find_variant(const Elf& elf, const Library& library) {
  const auto kernels = find_kernels(elf);
  if (kernels.empty()) {
    return {};
  }
  Variant variant{.name = library.name, .family = family_of(library.name)};
  judge_code(variant, library.arch, kernels);
  // The text of a plain assert() in the kernels. GGML_ASSERT's are in every build.
  variant.asserts = elf.bytes().contains("nrc == 1") || elf.bytes().contains("n % qk == 0");
  variant.kleidiai = elf.bytes().contains("CPU_KLEIDIAI");
  const auto code = std::ranges::max(elf.loaded_segments(), {}, [](const Elf64_Phdr& segment) {
    return (segment.p_flags & PF_X) != 0 ? segment.p_filesz : 0;
  });
  variant.repack = find_repack(elf, library.arch, code.p_vaddr);
  variant.gains_from_fp16 = std::ranges::any_of(kernels, &KernelCode::takes_f16);
  // No CPU has dotprod without fp16, so here another engine's code cannot raise a false alarm.
  if (!variant.gains_from_fp16 && variant.required->contains("dotprod") && multiplies_in_fp16(elf.at(code.p_vaddr))) {
    variant.required->insert("fp16");
  }
  if (variant.kleidiai && library.arch == "arm64") {
    variant.dispatched = matrix_kernels_in(elf.at(code.p_vaddr));
  }
  return variant;
}

void list_engine_symbols(const Elf& elf, Library& library) {
  elf.for_each_symbol(SHT_DYNSYM, [&](std::string_view name, const Elf64_Sym& symbol) {
    const bool defined = symbol.st_shndx != SHN_UNDEF;
    if (has_engine_name(name) && (defined || ELF64_ST_BIND(symbol.st_info) != STB_WEAK)) {
      (defined ? library.exports : library.imports).emplace(name);
    }
  });
}

Library inspect_file(const fs::path& file, const std::string& path) {
  return inspect_library(MappedFile(file).bytes(), path, file);
}

// From the name of `folder` on, as that may be an ABI's.
std::string path_from(const fs::path& folder, const fs::path& file) {
  return (fs::canonical(folder).filename() / file.lexically_relative(folder)).lexically_normal();
}

// Each once, however many links lead to it.
std::vector<fs::path> code_among(std::vector<fs::path> files) {
  std::set<fs::path> seen;
  std::erase_if(files, [&](const fs::path& file) {
    const bool is_code =
        has_library_name(file.string()) || (file.extension() != ".o" && is_elf(MappedFile(file).bytes()));
    return !is_code || !seen.insert(fs::canonical(file)).second;
  });
  return files;
}

std::vector<fs::path> dependencies_of(const Library& library, const fs::path& folder) {
  std::vector<fs::path> folders{folder};
  for (const auto& entry : library.search_path) {
    folders.emplace_back(replace_all(replace_all(entry, "${ORIGIN}", "$ORIGIN"), "$ORIGIN", folder.string()));
  }
  std::vector<fs::path> paths;
  for (const auto& name : library.needed) {
    const auto home = std::ranges::find_if(folders, [&](auto& each) { return has_file(each, name); });
    if (home != folders.end()) {
      paths.push_back(*home / name);
    }
  }
  // ggml's registry opens CPU backends by name at run time.
  if (library.name.starts_with("libggml.so")) {
    std::ranges::copy_if(files_below(folder, 0), std::back_inserter(paths), [](const fs::path& path) {
      return path.filename().string().starts_with("libggml-cpu") && path.extension() == ".so";
    });
  }
  return paths;
}

} // namespace

Library inspect_library(std::string_view bytes, const std::string& path, const std::string& source) {
  Library library{.name = file_name(path), .path = path};
  // Apps also store scripts, data and models under library names.
  library.arch = is_elf(bytes) ? elf_arch(bytes, source) : bytes.starts_with("GGUF") ? "GGUF" : "";
  if (library.arch != "arm64" && library.arch != "x86_64") {
    return library;
  }
  const Elf elf(bytes, source);
  if (elf.loaded_segments().empty()) {
    throw InputError(source + " is not a linked program or library", "Name the .so file or program made from it.");
  }
  library.soname = join(elf.dynamic_strings(DT_SONAME), "");
  library.needed = elf.dynamic_strings(DT_NEEDED);
  list_engine_symbols(elf, library);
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
    app.add(inspect_file(path, path.filename()));
  }
  return app;
}

bool is_unpacked_archive(const fs::path& folder) {
  return has_file(folder, "base/manifest/AndroidManifest.xml") ||
         (has_file(folder, "AndroidManifest.xml") && (is_directory(folder / "lib") || has_file(folder, "classes.jar")));
}

App inspect_libraries_in(const fs::path& folder) {
  const auto paths_of = [&](const std::vector<fs::path>& files) {
    std::vector<std::string> paths;
    std::ranges::transform(files, std::back_inserter(paths), [&](auto& file) { return path_from(folder, file); });
    return paths;
  };
  auto files = files_below(folder, is_unpacked_archive(folder) ? k_project_depth : 2);
  // Below a folder that has code of its own, and no ABI's, lie other programs.
  if (const auto own = files_below(folder, 0);
      std::ranges::count(paths_of(files), "", abi_of) == std::ssize(files) && !code_among(own).empty()) {
    files = own;
  }
  const auto code = code_among(files);
  App app = outline_app(paths_of(files), paths_of(code));
  for (const auto& file : code) {
    if (const auto path = path_from(folder, file); is_to_be_read(path, app)) {
      app.add(inspect_file(file, path));
    }
  }
  return app;
}

App inspect_with_dependencies(const fs::path& path) {
  const auto path_of = [](const fs::path& file) { return path_from(file.parent_path(), file); };
  std::vector<fs::path> queue{fs::absolute(path)};
  std::set<fs::path> seen{fs::canonical(path)};
  App app = outline_app({}, {path_of(queue[0])});
  for (size_t next = 0; next < queue.size(); ++next) {
    auto library = inspect_file(queue[next], path_of(queue[next]));
    for (const auto& dependency : dependencies_of(library, fs::canonical(queue[next]).parent_path())) {
      if (seen.insert(fs::canonical(dependency)).second) {
        queue.push_back(dependency);
      }
    }
    app.add(std::move(library));
  }
  return app;
}

} // namespace armdyno::doctor
