#pragma once

#include <functional>
#include <optional>
#include <string>

namespace armdyno {

constexpr size_t k_max_prompt_bytes = 4U << 20U;

enum class InputKind { terminal, piped, none };

// `none` is a device that is no terminal, such as /dev/null.
InputKind standard_input_kind();

// Both call `while_waiting` several times a second, and check for interrupts.

// The next line from the terminal, or all the lines that were pasted at once. Empty after Ctrl-D.
std::optional<std::string> read_typed_message(const std::function<void()>& while_waiting);
// All of standard input, cleaned. Throws InputError if it is empty, not text, or over the limit.
std::string read_piped_prompt(const std::function<void()>& while_waiting);

// Without a byte-order mark, carriage returns or white space at either end.
std::string clean_prompt(std::string text);

} // namespace armdyno
