#pragma once

#include <string>
#include <string_view>

namespace armdyno {

// Any bytes as a quoted C string, in plain ASCII.
std::string c_literal(std::string_view text);

// Text on one line that Markdown shows as it is, also inside a table.
std::string markdown_literal(std::string_view text);

} // namespace armdyno
