#include "util/spelling.hpp"

#include "util/text.hpp"

#include <algorithm>

namespace armdyno {
namespace {

// Optimal string alignment distance: a slip adds, drops or changes a letter, or swaps two neighbours.
size_t slips_between(std::string_view a, std::string_view b) {
  std::vector slips(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        slips[i][j] = i + j;
        continue;
      }
      const size_t changed = a[i - 1] == b[j - 1] ? 0 : 1;
      slips[i][j] = std::min({slips[i - 1][j] + 1, slips[i][j - 1] + 1, slips[i - 1][j - 1] + changed});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        slips[i][j] = std::min(slips[i][j], slips[i - 2][j - 2] + 1);
      }
    }
  }
  return slips[a.size()][b.size()];
}

} // namespace

std::optional<std::string> likely_meant(std::string_view typed, const std::vector<std::string>& choices) {
  constexpr size_t least_start = 3;
  const auto word = lowercase(typed);
  std::optional<std::string> best;
  size_t fewest = std::max<size_t>(word.size() / 3, 1) + 1;
  for (const auto& choice : choices) {
    const bool starts_alike =
        std::min(word.size(), choice.size()) >= least_start && (choice.starts_with(word) || word.starts_with(choice));
    const size_t slips = std::min(slips_between(word, choice), starts_alike ? 1 : fewest);
    if (slips < fewest) {
      fewest = slips;
      best = choice;
    }
  }
  return best;
}

} // namespace armdyno
