#pragma once

#include "doctor/app.hpp"

namespace armdyno::doctor {

// The compilation of one source of ggml's CPU backend.
struct CompileCommand {
  std::string target; // in CMake
  std::string source;
  std::vector<std::string> flags;
};

// Each keeps ggml-cpu's commands alone. JSON that is not a list of commands is an InputError.
std::vector<CompileCommand> parse_compile_database(std::string_view json, const std::string& source);
std::vector<CompileCommand> parse_build_ninja(std::string_view text);
std::vector<CompileCommand> parse_flags_make(std::string_view text, const std::string& target);

// Goes by the last -O and -march of each command, as the compiler does. One variant for each target.
App describe_commands(const std::vector<CompileCommand>& commands);

// What a -march or -mcpu value lets the compiler use. Empty where that depends on a core's name or the machine.
std::optional<Features> features_of_arm_flag(std::string_view value);

} // namespace armdyno::doctor
