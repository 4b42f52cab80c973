#pragma once

#include "results/trial.hpp"

#include <vector>

// Speeds and times are positive and their noise is proportional, so everything here works on their logarithms.
namespace armdyno {

// A smaller difference is a tie, however many samples show it.
constexpr double k_least_difference = 0.03;

// A location on the log scale, with its standard error. One value has no degrees of freedom.
struct LogMean {
  double mean = 0;
  double error = 0;
  double freedom = 0;

  double value() const;
  // Absent without degrees of freedom.
  std::optional<Interval> interval(double confidence = 0.95) const;
};

// The 20% trimmed mean, which a few disturbed samples cannot move, with the standard error of Tukey and
// McLaughlin (1963). Fewer than eight are not trimmed, or no degrees of freedom would be left. `values` is not empty.
LogMean log_mean(std::vector<double> values);

// Of a / b, for independent samples (Welch 1947).
LogMean log_quotient(const LogMean& a, const LogMean& b);

// A speed ratio is a tie unless it is at least k_least_difference and its 99% interval excludes 1. That is
// stricter than the 95% interval reported, since sampling stops as soon as there is a verdict. With few samples it
// is too strict, so a 95% interval that lies wholly beyond 15% is a difference too.
Ratio judge(const LogMean& speed_ratio);

// Whether more samples are unlikely to change the verdict: a clear difference, or a narrow tie.
bool is_settled(const LogMean& speed_ratio);

// Between the nearest two values; absent if there are none.
std::optional<double> quantile(std::vector<double> values, double share);

// For the share behind `count` of `total`, by Clopper and Pearson (1934). With a total of zero it is 0 to 1.
Interval share_interval(int count, int total, double confidence = 0.95);

// Student's t for a two-sided interval.
double t_quantile(double confidence, double freedom);

} // namespace armdyno
