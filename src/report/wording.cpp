#include "report/wording.hpp"

#include "util/text.hpp"
#include "util/units.hpp"

#include <fmt/core.h>

#include <cmath>

namespace armdyno::report {
namespace {

int decimals_for(double value) {
  return value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
}

} // namespace

std::string number(double value) {
  return fmt::format("{:.{}f}", value, decimals_for(value));
}

std::string percent(double share) {
  // Rounding must not turn "a little" into none, or "nearly" into all.
  const bool is_near_an_end = (share > 0 && share < 0.01) || (share > 0.99 && share < 1);
  return fmt::format("{:.{}f}%", share * 100, is_near_an_end ? 1 : 0);
}

std::string kl_text(double kl) {
  return kl == 0 ? "0" : fmt::format("{:.{}f}", kl, kl < 0.00995 ? 4 : 3);
}

bool is_wide(const Interval& interval) {
  return interval.high > 1.5 * interval.low;
}

std::string margin(double value, const std::optional<Interval>& interval) {
  if (!interval) {
    return {};
  }
  // Intervals are even on a log scale, so a wide one is lopsided.
  if (is_wide(*interval)) {
    return interval->high > 100 * interval->low
               ? "(noisy)"
               : fmt::format("({} to {})", number(interval->low), number(interval->high));
  }
  // Never "± 0", which would claim an exact figure.
  const int decimals = decimals_for(value);
  return fmt::format("± {:.{}f}", std::max((interval->high - interval->low) / 2, std::pow(0.1, decimals)), decimals);
}

std::string ratio_text(const Ratio& ratio) {
  if (ratio.verdict == Verdict::tie) {
    return ratio.interval && is_wide(*ratio.interval) ? "tie (noisy)" : "tie";
  }
  return fmt::format("{:.{}f}x", ratio.value, ratio.value < 2 ? 2 : 1);
}

Cell number_cell(std::optional<double> value, const std::optional<Interval>& interval) {
  return value ? Cell{join_present({number(*value), margin(*value, interval)}, " "), value} : Cell{};
}

Cell milliseconds_cell(std::optional<double> milliseconds) {
  if (!milliseconds) {
    return {};
  }
  return {*milliseconds < 999.5 ? fmt::format("{:.0f} ms", *milliseconds) : number(*milliseconds / 1000) + " s",
          milliseconds};
}

Cell bytes_cell(std::optional<uint64_t> bytes) {
  return bytes && *bytes > 0 ? Cell{format_bytes(*bytes), static_cast<double>(*bytes)} : Cell{};
}

Cell percent_cell(std::optional<double> share) {
  return share ? Cell{percent(*share), share} : Cell{};
}

Cell kl_cell(std::optional<double> kl) {
  return kl ? Cell{kl_text(*kl), kl} : Cell{};
}

std::string listed(std::vector<std::string> items) {
  if (items.size() < 2) {
    return join(items, "");
  }
  const std::string last = std::move(items.back());
  items.pop_back();
  return join(items, ", ") + " and " + last;
}

std::string counted(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string ranges_text(const std::vector<int>& numbers) {
  std::vector<std::string> ranges;
  for (size_t first = 0, last = 0; first < numbers.size(); first = ++last) {
    while (last + 1 < numbers.size() && numbers[last + 1] - 1L == numbers[last]) {
      ++last;
    }
    ranges.push_back(fmt::format(fmt::runtime(first == last ? "{}" : "{}-{}"), numbers[first], numbers[last]));
  }
  return join(ranges, ", ");
}

std::string join_present(std::vector<std::string> parts, std::string_view separator) {
  std::erase(parts, "");
  return join(parts, separator);
}

std::string one_line(std::string_view text) {
  std::string line;
  for (const auto word : words(text)) {
    line.append(line.empty() ? "" : " ").append(word);
  }
  return printable(line);
}

std::string figure_text(const Figure& figure) {
  return join_present({figure.label, figure.value.empty() ? "unknown" : figure.value, figure.unit,
                       figure.detail.empty() ? "" : "(" + figure.detail + ")"},
                      " ");
}

std::string threads_text(const Settings& settings) {
  return fmt::format("{}/{}", settings.threads, settings.batch_threads);
}

std::string differences(const Settings& settings, const Settings& others) {
  const bool same_threads = threads_text(settings) == threads_text(others);
  std::vector<std::string> different{same_threads ? "" : threads_text(settings) + " threads"};
  for (const Knob& knob : knobs()) {
    if (knob.phrase != nullptr && knob.differs(settings, others)) {
      different.push_back(knob.phrase(settings));
    }
  }
  return join_present(different, ", ");
}

} // namespace armdyno::report
