#pragma once

#include "util/file.hpp"
#include "util/interrupt.hpp"

#include <optional>
#include <string>
#include <sys/types.h>
#include <vector>

namespace armdyno {

struct CommandResult {
  int exit_code = 0; // 128 + n after signal n
  std::string out;
  std::string err; // its last megabyte
  bool timed_out = false;
};

// What a child gets of our environment. The basics are PATH, HOME and TMPDIR: no secret, and no setting of llama.cpp's.
enum class Inherit { everything, basics };

// A child with pipes on its three streams. It has its own process group, so Ctrl-C reaches only us and we
// decide how it ends. Every wait checks for interrupts. The destructor calls stop().
class Process {
public:
  // Searches PATH; throws SystemError if it cannot start. `extra_environment` holds NAME=value entries.
  explicit Process(const std::vector<std::string>& argv, const std::vector<std::string>& extra_environment = {},
                   Inherit inherit = Inherit::everything);
  ~Process();
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  // Queues input, which is delivered during this and later waits. Input to a dead child is dropped.
  void write(std::string_view bytes);

  // The next line of standard output, without its newline. Empty on time-out, or once output_ended().
  std::optional<std::string> read_line(Seconds timeout);
  bool output_ended() const { return !m_out; }

  // Ends its input, and waits for it to exit. On time-out, kills its group. `out` is what read_line left.
  CommandResult finish(Seconds timeout);
  // Ends its input, gives it a moment to exit, then kills its group.
  void stop() noexcept;

  pid_t pid() const { return m_pid; }

private:
  void exchange(Seconds timeout);
  bool reap(int flags);

  pid_t m_pid = -1;
  bool m_exited = false;
  Fd m_in, m_out, m_err;
  std::string m_pending_input;
  CommandResult m_result;
};

CommandResult run_command(const std::vector<std::string>& argv, Seconds timeout, std::string_view input = {});

// Where PATH has this program.
std::optional<fs::path> find_program(std::string_view name);

} // namespace armdyno
