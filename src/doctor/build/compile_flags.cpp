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

// Under any prefix, such as llama.rn's LM_.
bool defines(const CompileCommand& command, std::string_view macro) {
  return std::ranges::any_of(command.flags,
                             [&](auto& flag) { return flag.starts_with("-D") && contains(flag, macro); });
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
  if (contains(clues, "=armv7") || contains(clues, "=arm-") || contains(clues, "eabi")) {
    return "arm";
  }
  if (contains(clues, "=i686")) {
    return "x86";
  }
  const bool arm = contains(clues, "aarch64") || contains(clues, "=armv") || contains(clues, "-mcpu=") ||
                   contains(clues, "arch/arm/");
  return arm && !contains(clues, "arch/x86/") && !contains(clues, "=x86_64") ? "arm64" : "x86_64";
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
    variant.kleidiai |= defines(command, "GGML_USE_CPU_KLEIDIAI");
    if (defines(command, "GGML_USE_CPU_REPACK") || defines(command, "GGML_USE_CPU_AARCH64")) {
      variant.repack = true;
    } else if (defines(command, "GGML_SCHED_MAX_COPIES")) { // the mark of ggml's own CMake files
      variant.repack = false;
    }
    // A flag given to one language alone leaves the other's kernels without it.
    const auto features = features_of(command, arch);
    if (&command == commands.data() ||
        (features && (!variant.required || features->size() < variant.required->size()))) {
      variant.required = features;
      variant.arch_flag = arch_flag(command);
    }
  }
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
