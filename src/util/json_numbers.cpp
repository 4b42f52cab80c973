// Compiled into the runner too, so it links nothing.

#include "util/json.hpp"

#include <cmath>
#include <utility>

namespace armdyno {

void require_whole_number(const Json& json, int64_t least, uint64_t most) {
  bool fits = true; // The library itself refuses what is no number.
  if (const auto* natural = json.is_number_unsigned() ? json.get_ptr<const uint64_t*>() : nullptr) {
    fits = *natural <= most;
  } else if (const auto* integer = json.get_ptr<const int64_t*>()) {
    fits = *integer >= least && std::cmp_less_equal(*integer, most);
  } else if (const auto* real = json.get_ptr<const double*>()) {
    fits = *real == std::trunc(*real) && *real >= static_cast<double>(least) && *real < static_cast<double>(most) + 1;
  }
  if (!fits) {
    throw Json::out_of_range::create(
        406, json.dump() + " is not a whole number from " + std::to_string(least) + " to " + std::to_string(most),
        &json);
  }
}

} // namespace armdyno
