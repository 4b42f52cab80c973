#include "cli/command.hpp"
#include "util/interrupt.hpp"

int main(int argc, char** argv) {
  armdyno::install_interrupt_handlers();
  return armdyno::cli::run_command_line(argc, argv);
}
