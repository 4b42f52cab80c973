#include "util/process.hpp"

#include "util/error.hpp"
#include "util/paths.hpp"
#include "util/text.hpp"

#include <algorithm>
#include <array>
#include <csignal>
#include <fcntl.h>
#include <mutex>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

extern char** environ;

namespace armdyno {
namespace {

constexpr size_t k_kept_error_bytes = 1U << 20U;
constexpr Seconds k_poll_interval{0.05};

struct Pipe {
  Fd read, write;
};

Pipe make_pipe() {
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0) {
    throw_errno("create a pipe");
  }
  for (const int end : ends) {
    fcntl(end, F_SETFD, FD_CLOEXEC);
  }
  return {Fd(ends[0]), Fd(ends[1])};
}

std::vector<char*> c_strings(const std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  std::ranges::transform(strings, pointers.begin(), [](auto& text) { return const_cast<char*>(text.c_str()); });
  return pointers;
}

std::vector<std::string> environment_with(std::vector<std::string> extra, Inherit inherit) {
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view inherited = *entry;
    const auto name = inherited.substr(0, inherited.find('=') + 1);
    const bool wanted = inherit == Inherit::everything || name == "PATH=" || name == "HOME=" || name == "TMPDIR=";
    if (wanted && std::ranges::none_of(extra, [&](auto& given) { return given.starts_with(name); })) {
      extra.emplace_back(inherited);
    }
  }
  return extra;
}

void drain(Fd& fd, std::string& into) {
  std::array<char, 1U << 16U> buffer;
  const ssize_t count = read(fd.get(), buffer.data(), buffer.size());
  if (count > 0) {
    into.append(buffer.data(), count);
  } else if (count == 0 || errno != EINTR) {
    fd = Fd();
  }
}

} // namespace

Process::Process(const std::vector<std::string>& argv, const std::vector<std::string>& extra_environment,
                 Inherit inherit) {
  // Another thread's child must not inherit a pipe before it is marked close-on-exec.
  static std::mutex spawning;
  const std::scoped_lock lock(spawning);
  Pipe in = make_pipe(), out = make_pipe(), err = make_pipe();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, in.read.get(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, out.write.get(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, err.write.get(), STDERR_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t restored;
  sigfillset(&restored);
  posix_spawnattr_setsigdefault(&attributes, &restored);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF);
  const auto variables = environment_with(extra_environment, inherit);
  const int failure = posix_spawnp(&m_pid, argv.at(0).c_str(), &actions, &attributes, c_strings(argv).data(),
                                   c_strings(variables).data());
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
  if (failure != 0) {
    throw SystemError(fmt::format("cannot start {}: {}", argv[0], std::generic_category().message(failure)),
                      "Check that it is installed and can be executed.");
  }
  fcntl(in.write.get(), F_SETFL, O_NONBLOCK);
  m_in = std::move(in.write);
  m_out = std::move(out.read);
  m_err = std::move(err.read);
}

Process::~Process() {
  stop();
}

void Process::write(std::string_view bytes) {
  if (m_in) {
    m_pending_input += bytes;
    exchange(Seconds(0));
  }
}

void Process::exchange(Seconds timeout) {
  check_interrupt();
  std::array<pollfd, 3> fds{
      {{m_pending_input.empty() ? -1 : m_in.get(), POLLOUT, 0}, {m_out.get(), POLLIN, 0}, {m_err.get(), POLLIN, 0}}};
  const auto wait = std::chrono::ceil<std::chrono::milliseconds>(std::clamp(timeout, Seconds(0), k_poll_interval));
  if (poll(fds.data(), fds.size(), static_cast<int>(wait.count())) <= 0) {
    return;
  }
  if (fds[0].revents != 0) {
    const ssize_t count = ::write(m_in.get(), m_pending_input.data(), m_pending_input.size());
    if (count >= 0) {
      m_pending_input.erase(0, count);
    } else if (errno != EAGAIN && errno != EINTR) {
      m_in = Fd();
      m_pending_input.clear();
    }
  }
  if (fds[1].revents != 0) {
    drain(m_out, m_result.out);
  }
  if (fds[2].revents != 0) {
    drain(m_err, m_result.err);
    m_result.err.erase(0, m_result.err.size() - std::min(m_result.err.size(), k_kept_error_bytes));
  }
}

std::optional<std::string> Process::read_line(Seconds timeout) {
  const Stopwatch clock;
  size_t searched = 0;
  for (bool expired = false;; expired = clock.elapsed() >= timeout) {
    if (const size_t end = m_result.out.find('\n', searched); end != std::string::npos) {
      auto line = m_result.out.substr(0, end);
      m_result.out.erase(0, end + 1);
      return line;
    }
    if (expired || output_ended()) {
      return std::nullopt;
    }
    searched = m_result.out.size();
    exchange(timeout - clock.elapsed());
  }
}

bool Process::reap(int flags) {
  int status = 0;
  if (!m_exited && waitpid(m_pid, &status, flags) == m_pid) {
    m_exited = true;
    m_result.exit_code = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
  }
  return m_exited;
}

CommandResult Process::finish(Seconds timeout) {
  for (const Stopwatch clock; !reap(WNOHANG);) {
    if (m_pending_input.empty()) {
      m_in = Fd();
    }
    if (clock.elapsed() >= timeout) {
      m_result.timed_out = true;
      kill(-m_pid, SIGKILL);
      reap(0);
    } else {
      exchange(m_out || m_err ? timeout - clock.elapsed() : Seconds(0.001));
    }
  }
  // A daemon that it started, such as the adb server, may hold the pipes open: take only what is there.
  for (size_t held = std::string::npos; held != m_result.out.size() + m_result.err.size();) {
    held = m_result.out.size() + m_result.err.size();
    exchange(Seconds(0));
  }
  return m_result;
}

void Process::stop() noexcept {
  const ScopedUninterruptible cleaning_up;
  m_pending_input.clear();
  if (!m_exited) {
    finish(Seconds(2));
  }
}

CommandResult run_command(const std::vector<std::string>& argv, Seconds timeout, std::string_view input) {
  Process process(argv);
  process.write(input);
  return process.finish(timeout);
}

std::optional<fs::path> find_program(std::string_view name) {
  const auto search_path = environment("PATH").value_or("");
  for (const auto folder : split(search_path, ':')) {
    auto candidate = fs::path(folder) / name;
    if (access(candidate.c_str(), X_OK) == 0 && !fs::is_directory(candidate)) {
      return candidate;
    }
  }
  return std::nullopt;
}

} // namespace armdyno
