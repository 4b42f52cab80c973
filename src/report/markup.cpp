#include "report/markup.hpp"

#include "util/text.hpp"

#include <array>

namespace armdyno::report {

std::string in_markup(std::string_view text) {
  std::string safe;
  for (const char letter : printable(text)) {
    if (letter == '&' || letter == '<' || letter == '>' || letter == '"' || letter == '\'') {
      safe += fmt::format("&#{};", static_cast<int>(letter));
    } else {
      safe += letter;
    }
  }
  return safe;
}

std::string_view in_markup(Tone tone) {
  return std::array{"plain", "pick", "muted", "bad"}[static_cast<size_t>(tone)];
}

} // namespace armdyno::report
