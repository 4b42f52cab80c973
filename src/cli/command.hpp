#pragma once

#include "util/error.hpp"
#include "util/json_fwd.hpp"

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace CLI {
class App;
class Option;
} // namespace CLI

namespace armdyno::cli {

// CLI11 takes ten seconds to compile, so command files declare their options through this front to it.
class Option {
public:
  explicit Option(CLI::Option* option) : m_option(option) {}

  Option& required();
  Option& one_of(const std::vector<std::string>& choices);
  Option& between(int least, int most);
  Option& excludes(const Option& other);
  // How the help names its value, such as DIR.
  Option& value_name(const std::string& name);

private:
  CLI::Option* m_option;
};

// A subcommand. Targets of options must live until the action has run: keep them in a shared_ptr it captures.
class Command {
public:
  using Action = std::function<ExitCode()>;

  Command(CLI::App& program, const std::string& name, const std::string& summary);

  // `name` is "--long", "-s,--long" or, for a positional argument, "NAME". T is std::string, int or double,
  // a std::optional of one of those, or std::vector<std::string>.
  template <typename T> Option option(const std::string& name, T& target, const std::string& help);
  Option flag(const std::string& name, bool& target, const std::string& help);
  void action(Action action) { m_action = std::move(action); }

  bool was_chosen() const;
  ExitCode run() const { return m_action(); }

private:
  CLI::App* m_app;
  Action m_action;
};

// Whether --json was given. Then standard output takes exactly one print_json(), and nothing else.
bool json_wanted();
void print_json(const Json& document);
// To standard output, without control characters, flushed.
void print_text(std::string_view text);

// Parses the arguments, runs the chosen command, and prints any error with its remedy.
int run_command_line(int argc, char** argv);

} // namespace armdyno::cli
