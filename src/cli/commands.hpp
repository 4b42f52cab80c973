#pragma once

#include "cli/command.hpp"

// Each declares one command's options and action, in the file of that command's name.
namespace armdyno::cli {

void define_tune(Command& command);
void define_doctor(Command& command);
void define_chat(Command& command);
void define_report(Command& command);
void define_bench(Command& command);
void define_convert(Command& command);
void define_quantize(Command& command);
void define_devices(Command& command);
void define_clean(Command& command);

// The option that quantize and tune share.
void define_calibration_tokens(Command& command, int& tokens);

} // namespace armdyno::cli
