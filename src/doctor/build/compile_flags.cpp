#include "doctor/build/compile_commands.hpp"

#include "util/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

namespace armdyno::doctor {
namespace {

std::string last_flag(const CompileCommand& command, std::initializer_list<std::string_view> starts) {
  const auto flag = std::find_if(command.flags.rbegin(), command.flags.rend(), [&](const std::string& each) {
    return std::ranges::any_of(starts, [&](auto start) { return each.starts_with(start); });
  });
  return flag == command.flags.rend() ? "" : *flag;
}

// What comes before `macro` in each definition of it that stands: "", or a wrapper's prefix, such as llama.rn's LM_.
std::set<std::string> prefixes_of(const CompileCommand& command, std::string_view macro) {
  std::set<std::string> prefixes;
  std::string option; // as in "-D NAME"
  for (const auto& word : command.flags) {
    const auto flag = option + word.substr(0, word.find('='));
    option = word == "-D" || word == "-U" ? word : "";
    if (flag.ends_with(macro) && flag.size() >= macro.size() + 2) {
      const auto prefix = flag.substr(2, flag.size() - macro.size() - 2);
      if (flag.starts_with("-D")) {
        prefixes.insert(prefix);
      } else if (flag.starts_with("-U")) {
        prefixes.erase(prefix);
      }
    }
  }
  return prefixes;
}

// ggml-cpu.cpp offers the repack kernels only if it sees the macro, and repack.cpp compiles either way.
void describe_repack(const std::vector<CompileCommand>& commands, Variant& variant) {
  for (const auto& command : commands) {
    auto switched_on = prefixes_of(command, "GGML_USE_CPU_REPACK");
    switched_on.merge(prefixes_of(command, "GGML_USE_CPU_AARCH64"));
    // A definition under another prefix than the copy's own does nothing.
    if (const auto own = prefixes_of(command, "GGML_USE_CPU"); !own.empty()) {
      variant.macro_prefix = *own.rbegin();
      std::erase_if(switched_on, [&](auto& prefix) { return !own.contains(prefix); });
    }
    if (command.source.ends_with("ggml-cpu.cpp")) {
      variant.repack = !switched_on.empty();
      return;
    }
    const bool could_be_on = command.source.ends_with("repack.cpp") || command.source.ends_with("-aarch64.cpp") ||
                             !prefixes_of(command, "GGML_SCHED_MAX_COPIES").empty(); // ggml's own CMake files
    if (!switched_on.empty() || (could_be_on && !variant.repack)) {
      variant.repack = !switched_on.empty();
    }
  }
}

// The compiler takes its instructions from -march where it has both.
std::string arch_flag(const CompileCommand& command) {
  const auto march = last_flag(command, {"-march="});
  return march.empty() ? last_flag(command, {"-mcpu="}) : march;
}

std::string arch_of(const std::vector<CompileCommand>& commands) {
  std::string clues;
  for (const auto& command : commands) {
    const auto compiler = command.flags.empty() ? "" : command.flags[0].substr(command.flags[0].rfind('/') + 1);
    const auto folder = command.source.substr(std::min(command.source.rfind("ggml-cpu/"), command.source.size()));
    clues += fmt::format(" {} {} {} {}", last_flag(command, {"--target="}), arch_flag(command), compiler, folder);
  }
  if (clues.contains("=armv7") || clues.contains("=arm-") || clues.contains("eabi")) {
    return "arm";
  }
  if (clues.contains("=i686")) {
    return "x86";
  }
  const bool arm =
      clues.contains("aarch64") || clues.contains("=armv") || clues.contains("-mcpu=") || clues.contains("arch/arm/");
  return arm && !clues.contains("arch/x86/") && !clues.contains("=x86_64") ? "arm64" : "x86_64";
}

std::optional<Features> features_of(const CompileCommand& command, const std::string& arch) {
  const auto flag = arch_flag(command);
  const auto value = flag.substr(flag.find('=') + 1);
  if (arch != "x86_64") {
    return features_of_arm_flag(value);
  }
  if (value == "x86-64-v4" || last_flag(command, {"-mavx512f", "-mno-avx512f"}) == "-mavx512f") {
    return Features{"avx2", "avx512"};
  }
  if (value == "x86-64-v3" || last_flag(command, {"-mavx2", "-mno-avx2"}) == "-mavx2") {
    return Features{"avx2"};
  }
  return value.empty() || value.starts_with("x86-64") ? std::optional(Features{}) : std::nullopt;
}

Variant describe_target(const std::vector<CompileCommand>& commands, const std::string& arch) {
  Variant variant{.name = commands[0].target, .family = "ggml"};
  std::map<std::string, int> levels;
  for (const auto& command : commands) {
    const auto level = last_flag(command, {"-O"});
    ++levels[level.empty() ? "no -O flag, which means -O0," : level];
    variant.optimized &= !level.empty() && level != "-O0";
    variant.asserts |= !last_flag(command, {"-DNDEBUG", "-UNDEBUG"}).starts_with("-D");
    variant.kleidiai |= !prefixes_of(command, "GGML_USE_CPU_KLEIDIAI").empty();
    // A flag given to one language alone leaves the other's kernels without it.
    const auto features = features_of(command, arch);
    if (&command == commands.data() ||
        (features && (!variant.required || features->size() < variant.required->size()))) {
      variant.required = features;
      variant.arch_flag = arch_flag(command);
    }
  }
  describe_repack(commands, variant);
  std::vector<std::string> counts;
  counts.reserve(levels.size());
  for (const auto& [level, count] : levels) {
    counts.push_back(fmt::format("{} on {} of {} compile commands", level, count, commands.size()));
  }
  variant.optimization_evidence = join(counts, ", ");
  return variant;
}

} // namespace

std::optional<Features> features_of_arm_flag(std::string_view value) {
  const auto parts = split(value, '+');
  Features features;
  if (value.empty()) {
    return features;
  }
  const bool names_a_core = !parts[0].starts_with("armv");
  if (!names_a_core) {
    // Armv9.n includes Armv8.(n+5).
    const bool v9 = parts[0].starts_with("armv9");
    const int minor = (parts[0].size() > 6 && parts[0][5] == '.' ? parts[0][6] - '0' : 0) + (v9 ? 5 : 0);
    for (const auto& [implied, name] :
         {std::pair{minor >= 4, "dotprod"}, {minor >= 6, "i8mm"}, {v9, "sve"}, {v9, "fp16"}}) {
      if (implied) {
        features.insert(name);
      }
    }
  }
  bool settles_dotprod = !names_a_core;
  for (auto part : parts) {
    const bool off = part.starts_with("no");
    part.remove_prefix(off ? 2 : 0);
    const std::string name(part == "sve2" && !off ? "sve" : part);
    settles_dotprod |= name == "dotprod";
    if (off) {
      features.erase(name);
    } else if (name == "dotprod" || name == "fp16" || name == "i8mm" || name == "sve" || name == "sme") {
      features.insert(name);
    }
  }
  if (features.contains("sve")) {
    features.insert("fp16");
  }
  return settles_dotprod ? std::optional(features) : std::nullopt;
}

App describe_commands(const std::vector<CompileCommand>& commands) {
  App app{.kind = App::Kind::build_folder, .arch = arch_of(commands)};
  std::map<std::string, std::vector<CompileCommand>> targets;
  for (const auto& command : commands) {
    targets[command.target].push_back(command);
  }
  for (const auto& [name, own_commands] : targets) {
    app.variants.push_back(describe_target(own_commands, app.arch));
  }
  return app;
}

} // namespace armdyno::doctor
