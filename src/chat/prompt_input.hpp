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
// All of standard input, less a byte-order mark and carriage returns. Throws InputError if it is empty, not UTF-8
// or over the limit.
std::string read_piped_prompt(const std::function<void()>& while_waiting);

} // namespace armdyno
