#include "quantize/recipe.hpp"

#include "util/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

namespace armdyno {

std::string describe_recipe(const Recipe& recipe) {
  std::map<ggml_type, int> counts;
  for (const auto& [name, type] : recipe) {
    ++counts[type];
  }
  std::vector<std::pair<ggml_type, int>> commonest(counts.begin(), counts.end());
  std::ranges::stable_sort(commonest, std::greater(), &std::pair<ggml_type, int>::second);
  std::vector<std::string> parts;
  for (const auto& [type, count] : commonest) {
    const char* noun = !parts.empty() ? "" : count == 1 ? " matrix" : " matrices";
    parts.push_back(fmt::format("{}{} in {}", count, noun, type_label(type)));
  }
  return join(parts, ", ");
}

std::optional<int> layer_of(std::string_view tensor) {
  const auto parts = split(tensor, '.');
  return parts.size() > 2 && parts[0] == "blk" ? parse_number<int>(parts[1]) : std::nullopt;
}

} // namespace armdyno
