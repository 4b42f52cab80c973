#include "tune/search/forecast.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace armdyno {
namespace {

Point best_placed(const Forecast& forecast, size_t setup, const std::vector<size_t>& placements) {
  const Space& space = forecast.space;
  const auto argmax = [&](const auto& merit) { return std::ranges::max(placements, {}, merit); };
  if (space.ties_phases()) {
    const size_t both = argmax([&](size_t each) { return -forecast.seconds({setup, each, each}); });
    return {setup, both, both};
  }
  return {setup, argmax([&](size_t each) { return forecast.decode.log_tok_s(setup, each); }),
          argmax([&](size_t each) { return forecast.prefill.log_tok_s(setup, each); })};
}

} // namespace

double Forecast::prefill_s(const Point& point) const {
  return work.prefill_tokens * std::exp(-prefill.log_tok_s(point.setup, point.prefill));
}

double Forecast::decode_s(const Point& point) const {
  return work.decode_tokens * std::exp(-decode.log_tok_s(point.setup, point.decode));
}

std::optional<Point> Forecast::best(const std::function<bool(const Candidate&)>& wanted) const {
  std::vector<size_t> placements(space.placements().size());
  std::iota(placements.begin(), placements.end(), 0);
  std::erase_if(placements, [&](size_t each) { return !space.may_place(each); });
  std::optional<Point> found;
  double least_s = HUGE_VAL;
  for (size_t setup = 0; setup < space.setups().size() && !placements.empty(); ++setup) {
    if (space.is_open(setup) && (!wanted || wanted(space.setups()[setup]))) {
      const Point point = best_placed(*this, setup, placements);
      if (const double now_s = seconds(point); now_s < least_s) {
        least_s = now_s;
        found = point;
      }
    }
  }
  return found;
}

} // namespace armdyno
