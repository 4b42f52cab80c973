#include "doctor/build/compile_commands.hpp"

#include "util/error.hpp"
#include "util/json.hpp"
#include "util/text.hpp"

namespace armdyno::doctor {
namespace {

// cpu-feats.cpp asks the CPU what it has, so it never gets the flags; KleidiAI's sources get their own.
bool is_cpu_backend_source(std::string_view path) {
  const auto name = path.substr(path.find_last_of("/\\") + 1);
  const bool in_folder = path.contains("ggml-cpu/") || path.contains("ggml-cpu\\");
  // Older versions, and some wrappers' copies, have no such folder.
  const bool by_name = name.starts_with("ggml-cpu") || name == "repack.cpp";
  return (in_folder || by_name) && name != "cpu-feats.cpp" && !name.starts_with("kai_");
}

std::string target_in(std::string_view command) {
  constexpr std::string_view folder = "CMakeFiles";
  const size_t end = std::min(command.rfind(".dir/"), command.rfind(".dir\\"));
  const size_t start = command.rfind(folder, end);
  if (end == std::string_view::npos || start == std::string_view::npos || start + folder.size() >= end) {
    return "ggml-cpu";
  }
  return std::string(command.substr(0, end).substr(start + folder.size() + 1));
}

void add_flags(CompileCommand& command, std::string_view text) {
  for (const auto word : words(text)) {
    auto& flag = command.flags.emplace_back(word);
    std::erase_if(flag, [](char letter) { return letter == '"' || letter == '\''; });
  }
}

// The value of a line "NAME = value", indented or not.
std::optional<std::string_view> assigned(std::string_view line, const std::string& name) {
  line = trim(line);
  return line.starts_with(name + " =") ? std::optional(line.substr(name.size() + 2)) : std::nullopt;
}

} // namespace

std::vector<CompileCommand> parse_compile_database(std::string_view json, const std::string& source) {
  std::vector<CompileCommand> commands;
  try {
    for (const auto& entry : parse_json(json, source)) {
      const auto file = entry.at("file").get<std::string>();
      if (is_cpu_backend_source(file)) {
        const auto line = entry.contains("command") ? entry["command"].get<std::string>()
                                                    : join(entry.at("arguments").get<std::vector<std::string>>(), " ");
        add_flags(commands.emplace_back(CompileCommand{target_in(line), file}), line);
      }
    }
  } catch (const Json::exception&) {
    throw InputError(source + " is not a list of compile commands", "Run CMake again to write it afresh.");
  }
  return commands;
}

std::vector<CompileCommand> parse_build_ninja(std::string_view text) {
  std::vector<CompileCommand> commands;
  bool wanted = false;
  for (const auto line : lines(text)) {
    if (!line.starts_with(' ')) {
      // build OBJECT: C_COMPILER__target_Debug SOURCE || order-only inputs
      const size_t rule = line.starts_with("build ") ? line.find("_COMPILER__") : std::string_view::npos;
      const auto inputs = rule == std::string_view::npos ? "" : line.substr(rule, line.find(" |", rule) - rule);
      wanted = is_cpu_backend_source(inputs);
      if (wanted) {
        commands.push_back({target_in(line.substr(0, rule)), std::string(inputs.substr(inputs.find(' ') + 1))});
      }
    } else if (wanted) {
      add_flags(commands.back(), assigned(line, "DEFINES").value_or(assigned(line, "FLAGS").value_or("")));
    }
  }
  return commands;
}

std::vector<CompileCommand> parse_flags_make(std::string_view text, const std::string& target) {
  std::vector<CompileCommand> commands;
  if (!target.starts_with("ggml-cpu") || target.ends_with("-feats")) {
    return commands;
  }
  for (const std::string language : {"C", "CXX"}) {
    CompileCommand command{target, language == "C" ? "its C sources" : "its C++ sources"};
    for (const auto line : lines(text)) {
      add_flags(command,
                assigned(line, language + "_DEFINES").value_or(assigned(line, language + "_FLAGS").value_or("")));
      if (line.starts_with("# compile " + language + " with ")) {
        add_flags(command, words(line).back());
      }
    }
    if (!command.flags.empty()) {
      commands.push_back(std::move(command));
    }
  }
  return commands;
}

} // namespace armdyno::doctor
