#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace armdyno {

std::string_view trim(std::string_view text);
std::string lowercase(std::string_view text);
std::string uppercase(std::string_view text);

// These return views into `text`. split keeps empty parts; words splits on white space; lines takes LF or CRLF.
std::vector<std::string_view> split(std::string_view text, char separator);
std::vector<std::string_view> words(std::string_view text);
std::vector<std::string_view> lines(std::string_view text);

std::string join(const std::vector<std::string>& parts, std::string_view separator);
std::string replace_all(std::string text, std::string_view from, std::string_view to);

// One word to a POSIX shell, quoted only if it needs it; and a whole command of such words.
std::string shell_quote(std::string_view word);
std::string shell_command(const std::vector<std::string>& argv);

// Without the control characters that would steer a terminal. Newlines and tabs stay.
std::string printable(std::string_view text);

// Empty unless the whole of `text`, white space aside, is one number that fits.
template <typename Number> std::optional<Number> parse_number(std::string_view text) {
  text = trim(text);
  Number value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

} // namespace armdyno
