#include "results/statistics.hpp"

#include <boost/math/distributions/students_t.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace armdyno {
namespace {

constexpr double k_plain_ratio = 1.15;

bool differs(const LogMean& ratio, double confidence) {
  const auto interval = ratio.interval(confidence);
  return interval && (interval->low > 1 || interval->high < 1) &&
         std::abs(ratio.mean) >= std::log1p(k_least_difference);
}

} // namespace

double t_quantile(double confidence, double freedom) {
  return boost::math::quantile(boost::math::students_t(freedom), (1 + confidence) / 2);
}

std::optional<double> quantile(std::vector<double> values, double share) {
  if (values.empty()) {
    return std::nullopt;
  }
  std::ranges::sort(values);
  const double place = share * static_cast<double>(values.size() - 1);
  return std::lerp(values[static_cast<size_t>(place)], values[static_cast<size_t>(std::ceil(place))],
                   place - std::floor(place));
}

Interval share_interval(int count, int total, double confidence) {
  const double tail = (1 - confidence) / 2;
  return {count <= 0 || count > total ? 0 : boost::math::ibeta_inv(count, total - count + 1, tail),
          count < 0 || count >= total ? 1 : boost::math::ibetac_inv(count + 1, total - count, tail)};
}

double LogMean::value() const {
  return std::exp(mean);
}

std::optional<Interval> LogMean::interval(double confidence) const {
  if (freedom <= 0) {
    return std::nullopt;
  }
  // Two samples can give an interval too wide for a double.
  const double reach = std::min(t_quantile(confidence, freedom) * error, 20.0);
  return Interval{std::exp(mean - reach), std::exp(mean + reach)};
}

LogMean log_mean(std::vector<double> values) {
  std::ranges::transform(values, values.begin(), [](double value) { return std::log(value); });
  std::ranges::sort(values);
  const auto count = static_cast<ptrdiff_t>(values.size());
  const ptrdiff_t cut = count < 8 ? 0 : count / 5;
  const auto kept = static_cast<double>(count - 2 * cut);
  const double mean = std::accumulate(values.begin() + cut, values.end() - cut, 0.0) / kept;
  if (count == 1) {
    return {mean, 0, 0};
  }
  std::fill_n(values.begin(), cut, values[cut]);
  std::fill_n(values.rbegin(), cut, values[count - 1 - cut]);
  const double winsorized = std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(count);
  double squares = 0;
  for (const double value : values) {
    squares += (value - winsorized) * (value - winsorized);
  }
  return {mean, std::sqrt(squares / (kept * (kept - 1))), kept - 1};
}

LogMean log_quotient(const LogMean& a, const LogMean& b) {
  const double mean = a.mean - b.mean;
  if (a.freedom <= 0 || b.freedom <= 0) {
    return {mean, 0, 0};
  }
  const double error = std::hypot(a.error, b.error);
  const double spread = std::pow(a.error, 4) / a.freedom + std::pow(b.error, 4) / b.freedom;
  return {mean, error, spread > 0 ? std::pow(error, 4) / spread : a.freedom + b.freedom};
}

Ratio judge(const LogMean& speed_ratio) {
  const Verdict direction = speed_ratio.mean > 0 ? Verdict::faster : Verdict::slower;
  const auto interval = speed_ratio.interval();
  const bool is_plain = interval && (interval->low > k_plain_ratio || interval->high < 1 / k_plain_ratio);
  return {speed_ratio.value(), interval, is_plain || differs(speed_ratio, 0.99) ? direction : Verdict::tie};
}

bool is_settled(const LogMean& speed_ratio) {
  const auto interval = speed_ratio.interval();
  const double narrow = 1 + 2 * k_least_difference;
  return differs(speed_ratio, 0.999) ||
         (interval && interval->low > 1 / narrow && interval->high < narrow && !differs(speed_ratio, 0.95));
}

} // namespace armdyno
