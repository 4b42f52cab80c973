#include "chat/prompt_input.hpp"

#include "util/error.hpp"
#include "util/interrupt.hpp"
#include "util/json.hpp"
#include "util/text.hpp"

#include <array>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

namespace armdyno {
namespace {

constexpr int k_idle_ms = 200;
constexpr int k_paste_gap_ms = 20;

enum class Arrival { text, nothing, end };

Arrival read_more(std::string& text, int timeout_ms) {
  pollfd input{STDIN_FILENO, POLLIN, 0};
  const bool ready = poll(&input, 1, timeout_ms) > 0;
  check_interrupt();
  if (!ready) {
    return Arrival::nothing;
  }
  std::array<char, 1U << 16U> buffer;
  const ssize_t count = read(STDIN_FILENO, buffer.data(), buffer.size());
  if (count < 0) {
    check_interrupt();
    throw_errno("read standard input");
  }
  text.append(buffer.data(), count);
  if (text.size() > k_max_prompt_bytes) {
    throw InputError(fmt::format("the prompt is over the limit of {} MiB", k_max_prompt_bytes >> 20U),
                     "Send a shorter one.");
  }
  return count > 0 ? Arrival::text : Arrival::end;
}

std::string clean_prompt(std::string text) {
  if (text.starts_with("\xEF\xBB\xBF")) {
    text.erase(0, 3);
  }
  return std::string(trim(replace_all(std::move(text), "\r\n", "\n")));
}

} // namespace

InputKind standard_input_kind() {
  struct stat input{};
  if (isatty(STDIN_FILENO) != 0) {
    return InputKind::terminal;
  }
  return fstat(STDIN_FILENO, &input) != 0 || S_ISCHR(input.st_mode) ? InputKind::none : InputKind::piped;
}

std::optional<std::string> read_typed_message(const std::function<void()>& while_waiting) {
  std::string text;
  while (!text.ends_with('\n')) {
    while_waiting();
    if (read_more(text, k_idle_ms) == Arrival::end) {
      return std::nullopt;
    }
  }
  while (read_more(text, k_paste_gap_ms) == Arrival::text) {
  }
  return clean_prompt(text);
}

std::string read_piped_prompt(const std::function<void()>& while_waiting) {
  std::string text;
  for (Arrival arrival{}; (arrival = read_more(text, k_idle_ms)) != Arrival::end;) {
    if (arrival == Arrival::nothing) {
      while_waiting();
    }
  }
  // Writing JSON replaces whatever is not UTF-8. Zero bytes mean UTF-16.
  if (text.contains('\0') || parse_json(json_line(text), "the prompt") != text) {
    throw InputError("the piped prompt is not UTF-8 text", "Save it as plain text with the encoding UTF-8.");
  }
  text = clean_prompt(text);
  if (text.empty()) {
    throw InputError("the piped prompt is empty",
                     "Pipe some text in. To serve without a terminal chat, redirect input from /dev/null.");
  }
  return text;
}

} // namespace armdyno
