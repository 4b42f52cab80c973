#pragma once

#include "report/view.hpp"

namespace armdyno::report {

// About three significant digits.
std::string number(double value);
std::string percent(double share);
std::string kl_text(double kl);
// So wide that it could hide a large difference.
bool is_wide(const Interval& interval);
// "± 0.6" or, if wide, "(20.1 to 47.9)", to go after number(value); empty without an interval.
std::string margin(double value, const std::optional<Interval>& interval);
// "3.7x", "tie" or "tie (noisy)".
std::string ratio_text(const Ratio& ratio);

// Each is empty for a figure that is absent.
Cell number_cell(std::optional<double> value, const std::optional<Interval>& interval = {});
Cell milliseconds_cell(std::optional<double> milliseconds);
Cell bytes_cell(std::optional<uint64_t> bytes);
Cell percent_cell(std::optional<double> share);
Cell kl_cell(std::optional<double> kl);

// "a", "a and b", "a, b and c".
std::string listed(std::vector<std::string> items);
// "1 trial", "2 trials".
std::string counted(size_t count, std::string_view noun);
// "0-3, 7", of ascending numbers.
std::string ranges_text(const std::vector<int>& numbers);
// The parts that are not empty.
std::string join_present(std::vector<std::string> parts, std::string_view separator);
// Without line breaks or control characters.
std::string one_line(std::string_view text);

std::string figure_text(const Figure& figure);
std::string threads_text(const Settings& settings);
// What sets `settings` apart from `others`; empty if nothing does.
std::string differences(const Settings& settings, const Settings& others);

} // namespace armdyno::report
