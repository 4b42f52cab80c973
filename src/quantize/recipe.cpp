#include "quantize/recipe.hpp"

#include "util/text.hpp"

namespace armdyno {

std::optional<int> layer_of(std::string_view tensor) {
  const auto parts = split(tensor, '.');
  return parts.size() > 2 && parts[0] == "blk" ? parse_number<int>(parts[1]) : std::nullopt;
}

} // namespace armdyno
