#include "util/placeholders.hpp"

namespace armdyno {

std::string fill_placeholders(std::string_view text, const std::map<std::string_view, std::string>& values) {
  std::string filled;
  while (true) {
    const size_t open = text.find('@');
    const size_t close = open == std::string_view::npos ? open : text.find('@', open + 1);
    if (close == std::string_view::npos) {
      return filled.append(text);
    }
    if (const auto value = values.find(text.substr(open + 1, close - open - 1)); value != values.end()) {
      filled.append(text.substr(0, open)).append(value->second);
      text.remove_prefix(close + 1);
    } else {
      filled.append(text.substr(0, close));
      text.remove_prefix(close);
    }
  }
}

} // namespace armdyno
