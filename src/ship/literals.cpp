#include "ship/literals.hpp"

#include "util/text.hpp"

#include <fmt/core.h>

namespace armdyno {

std::string c_literal(std::string_view text) {
  std::string literal = "\"";
  for (const char letter : text) {
    if (letter == '"' || letter == '\\' || letter == '?') { // "??/" is a trigraph
      literal += {'\\', letter};
    } else if (letter >= ' ' && letter <= '~') {
      literal += letter;
    } else {
      literal += fmt::format("\\{:03o}", static_cast<unsigned char>(letter));
    }
  }
  return literal + '"';
}

std::string markdown_literal(std::string_view text) {
  std::string literal;
  for (const char letter : printable(text)) {
    if (std::string_view("\\`*_[]<>|&~#$").contains(letter)) {
      literal += '\\';
    }
    literal += letter == '\n' ? ' ' : letter;
  }
  return literal;
}

} // namespace armdyno
