#include "cli/commands.hpp"

#include "cli/output.hpp"
#include "util/spelling.hpp"
#include "util/text.hpp"
#include "util/version.hpp"

#include <CLI/CLI.hpp>

#include <deque>
#include <filesystem>

namespace armdyno::cli {
namespace {

std::deque<Command> define_commands(CLI::App& program) {
  std::deque<Command> commands;
  const auto add = [&](const char* name, const char* summary) -> Command& {
    return commands.emplace_back(program, name, summary);
  };
  define_tune(add("tune", "Find the fastest file, build and settings within a quality and memory budget"));
  define_doctor(add("doctor", "Name why an app, library, model or process runs slowly"));
  define_chat(add("chat", "Talk to a run's model, served on the device with its settings"));
  define_report(add("report", "Merge saved runs into one dashboard"));
  define_bench(add("bench", "Time GGUF files on a device, or check a saved run for a regression"));
  define_convert(add("convert", "Convert a Hugging Face model to an F16 GGUF"));
  define_quantize(add("quantize", "Make a calibrated GGUF of one type, or the fastest within a KL budget"));
  define_devices(add("devices", "Show this machine and the attached phones"));
  define_clean(add("clean", "Show and free what armdyno has stored"));
  return commands;
}

// Bash completion, from the same definitions as the help.
std::string completion_script(CLI::App& program) {
  std::string cases;
  std::vector<std::string> names{"--help", "--version"};
  for (const CLI::App* command : program.get_subcommands(nullptr)) {
    std::vector<std::string> flags;
    for (const CLI::Option* option : command->get_options([](auto* each) { return each->nonpositional(); })) {
      flags.push_back(option->get_name());
      const auto type = option->get_type_name();
      if (const size_t open = type.find('{'); open != std::string::npos) {
        cases += fmt::format("    {}:{}:*) words='{}' ;;\n", command->get_name(), flags.back(),
                             replace_all(type.substr(open + 1, type.find('}') - open - 1), ",", " "));
      }
    }
    cases += fmt::format("    {}:*:-*) words='{}' ;;\n", command->get_name(), join(flags, " "));
    names.push_back(command->get_name());
  }
  return fmt::format("_armdyno() {{\n  local words=\n  case \"${{COMP_WORDS[1]}}:$3:$2\" in\n{}  esac\n"
                     "  [ \"$COMP_CWORD\" -gt 1 ] || words='{}'\n"
                     "  COMPREPLY=($(compgen -W \"$words\" -- \"$2\"))\n}}\n"
                     "complete -o default -F _armdyno armdyno\n",
                     cases, join(names, " "));
}

std::string version_text() {
  return fmt::format("armdyno {}\nllama.cpp {}\nKleidiAI {}", versions().armdyno, versions().llama_cpp,
                     versions().kleidiai);
}

// For the first word that is no command or option, but is close to one.
std::optional<InputError> find_slip(CLI::App& program) {
  const auto chosen = program.get_subcommands();
  std::vector<std::string> commands;
  for (const CLI::App* command : program.get_subcommands(nullptr)) {
    commands.push_back(command->get_name());
  }
  std::vector<std::string> options;
  for (const CLI::Option* option : (chosen.empty() ? &program : chosen[0])->get_options(nullptr)) {
    options.append_range(option->get_lnames());
  }
  for (const std::string& word : program.remaining(true)) {
    const auto typed = word.substr(0, word.find('='));
    const auto name = typed.substr(std::min(typed.find_first_not_of('-'), typed.size()));
    const bool is_option = typed != name;
    if (!is_option && !chosen.empty()) {
      continue;
    }
    if (const auto meant = likely_meant(name, is_option ? options : commands)) {
      return InputError(fmt::format("there is no {} '{}'", is_option ? "option" : "command", typed),
                        fmt::format("Did you mean `{}{}`?", is_option ? "--" : "armdyno ", *meant));
    }
  }
  return std::nullopt;
}

ExitCode parse_and_run(int argc, char** argv) {
  CLI::App program("A dynamometer for LLMs on Arm phones.", "armdyno");
  program.set_version_flag("--version", version_text);
  const auto* completion = program.add_flag("--completion")->description("Print a completion script for bash");
  program.require_subcommand(0, 1);
  const auto commands = define_commands(program);
  try {
    program.parse(argc, argv);
  } catch (const CLI::Success& request) {
    program.exit(request);
    return ExitCode::done;
  } catch (const CLI::ParseError& error) {
    if (auto slip = find_slip(program)) {
      throw std::move(*slip);
    }
    const auto chosen = program.get_subcommands();
    throw InputError(error.what(),
                     fmt::format("See `armdyno {}--help`.", chosen.empty() ? "" : chosen[0]->get_name() + " "));
  }
  if (completion->count() > 0) {
    print_text(completion_script(program));
    return ExitCode::done;
  }
  const auto chosen = std::ranges::find_if(commands, &Command::was_chosen);
  if (chosen == commands.end()) {
    throw InputError("no command was given", program.help());
  }
  return chosen->run();
}

} // namespace

Option& Option::required() {
  m_option->required();
  return *this;
}

Option& Option::one_of(const std::vector<std::string>& choices) {
  m_option->transform(CLI::IsMember(choices, CLI::ignore_case));
  return *this;
}

Option& Option::between(int least, int most) {
  m_option->check(CLI::Range(least, most));
  return *this;
}

Option& Option::excludes(const Option& other) {
  m_option->excludes(other.m_option);
  return *this;
}

Option& Option::value_name(const std::string& name) {
  m_option->type_name(name);
  return *this;
}

Command::Command(CLI::App& program, const std::string& name, const std::string& summary)
    : m_app(program.add_subcommand(name, summary)) {
  m_app->add_flag("--json")->description("Print one JSON document on standard output");
}

template <typename T> Option Command::option(const std::string& name, T& target, const std::string& help) {
  CLI::Option* option = m_app->add_option(name, target, help);
  if constexpr (std::is_same_v<T, std::vector<std::string>>) {
    // One value for each use of a flag, so that it does not swallow positional arguments.
    option->allow_extra_args(!name.starts_with('-'));
  } else if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, std::string>) {
    option->capture_default_str();
  }
  return Option(option);
}

template Option Command::option(const std::string&, std::string&, const std::string&);
template Option Command::option(const std::string&, int&, const std::string&);
template Option Command::option(const std::string&, double&, const std::string&);
template Option Command::option(const std::string&, std::optional<std::string>&, const std::string&);
template Option Command::option(const std::string&, std::optional<int>&, const std::string&);
template Option Command::option(const std::string&, std::optional<double>&, const std::string&);
template Option Command::option(const std::string&, std::vector<std::string>&, const std::string&);

Option Command::flag(const std::string& name, bool& target, const std::string& help) {
  return Option(m_app->add_flag(name, target, help));
}

bool Command::was_chosen() const {
  return m_app->parsed();
}

int run_command_line(int argc, char** argv) {
  // Known before parsing, so that usage errors come as JSON too.
  if (std::find(argv, argv + argc, std::string_view("--json")) != argv + argc) {
    want_json();
  }
  try {
    return static_cast<int>(parse_and_run(argc, argv));
  } catch (const Interrupted&) {
    return report_failure({ExitCode::interrupted, "interrupted", "Finished work is kept; run it again to go on."});
  } catch (const Error& error) {
    return report_failure(error);
  } catch (const std::filesystem::filesystem_error& error) {
    return report_failure(SystemError(error.what(), "Check the path, its permissions and the free disk space."));
  } catch (const std::bad_alloc&) {
    return report_failure(
        SystemError("this machine ran out of memory", "Close other programs or use a smaller model."));
  } catch (const std::exception& error) {
    return report_failure(SystemError(fmt::format("unexpected failure: {}", error.what()),
                                      "Please report this, with the command that you ran."));
  }
}

} // namespace armdyno::cli
