#pragma once

#include "report/view.hpp"

#include <fmt/core.h>

namespace armdyno::report {

// Text that is already HTML. Any other text is escaped on its way into one.
struct Markup {
  std::string source;

  Markup& operator+=(const Markup& more) {
    source += more.source;
    return *this;
  }
};

std::string in_markup(std::string_view text);
inline std::string_view in_markup(const Markup& markup) {
  return markup.source;
}
// As a class name.
std::string_view in_markup(Tone tone);
template <typename Number>
  requires std::is_arithmetic_v<Number>
Number in_markup(Number value) {
  return value;
}

// Like fmt::format. Attribute values in `pattern` must be in double or single quotes.
template <typename... Values>
Markup html(fmt::format_string<decltype(in_markup(std::declval<const Values&>()))...> pattern,
            const Values&... values) {
  return {fmt::format(pattern, in_markup(values)...)};
}

Markup draw(const BarChart& chart);
Markup draw(const Plot& plot);
Markup draw(const Recipe& recipe);

} // namespace armdyno::report
