#include "cli/commands.hpp"

namespace armdyno::cli {

void define_report(Command& command) {
  command.action([]() -> ExitCode { throw InputError("this command is not built yet", "Use another."); });
}

} // namespace armdyno::cli
