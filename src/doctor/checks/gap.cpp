#include "doctor/checks/gap.hpp"

#include "util/json.hpp"
#include "util/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace armdyno::doctor {
namespace {

// Quick timings differ by this much for no reason.
constexpr double k_tie = 1.1;
constexpr double k_large_loss = 1.5;

// Our own run shares the file, the governor and the heat, so findings about those are no part of the gap.
bool slows_the_app_alone(const Check& check) {
  constexpr std::string_view ids =
      "optimization cpu-features asserts abi threads idle-workers placement cpuset memory storage";
  return check.outcome == Outcome::found && std::ranges::contains(words(ids), check.id);
}

std::vector<double> figures(const std::vector<ClockReading>& readings, std::optional<double> ClockReading::* figure) {
  std::vector<double> values;
  for (const auto& reading : readings) {
    if (reading.*figure) {
      values.push_back(*(reading.*figure));
    }
  }
  return values;
}

double mean(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / values.size();
}

} // namespace

ARMDYNO_DEFINE_JSON(Gap, observed_tok_s, build, caveat, best_tok_s, factor, memory_ceiling_tok_s, compute_ceiling_tok_s,
                    explained_factor, explained_share, explained_by, unpriced)

Gap explain_gap(double observed_tok_s, const Trial& best, const std::optional<Ceilings>& ceilings, TokenWork work,
                const Checks& checks) {
  Gap gap{.observed_tok_s = observed_tok_s, .build = best.build, .best_tok_s = best.decode_tok_s};
  if (ceilings && work.bytes > 0 && work.weights > 0) {
    gap.memory_ceiling_tok_s = ceilings->memory_gb_s * 1e9 / work.bytes;
    gap.compute_ceiling_tok_s = ceilings->multiply_gop_s * 1e9 / work.weights;
  }
  // A file and the process that runs it can show the same fault.
  std::map<std::string, std::optional<double>> factors;
  for (const auto& check : checks) {
    if (slows_the_app_alone(check)) {
      factors[check.id] = std::max(factors[check.id], check.cost.decode_factor);
    }
  }
  gap.explained_factor = 1;
  for (const auto& [id, factor] : factors) {
    (factor ? gap.explained_by : gap.unpriced).push_back(id);
    *gap.explained_factor *= factor.value_or(1);
  }
  if (!gap.best_tok_s) {
    gap.caveat =
        !best.failure ? "The device is emulated, so its timings are not speeds." : "Our run failed: " + best.status();
    return gap;
  }
  gap.factor = *gap.best_tok_s / observed_tok_s;
  if (*gap.factor >= k_tie) {
    gap.explained_share = std::clamp(std::log(*gap.explained_factor) / std::log(*gap.factor), 0.0, 1.0);
  }
  return gap;
}

std::string describe(const Gap& gap) {
  auto text = fmt::format("You observed {:.3g} tok/s.", gap.observed_tok_s);
  if (gap.best_tok_s) {
    text +=
        fmt::format(" Our {} build decodes the same file at {:.1f} tok/s here: {}.", gap.build, *gap.best_tok_s,
                    gap.explained_share ? fmt::format("a gap of {:.1f}x", *gap.factor) : "there is no gap to close");
  }
  text += gap.caveat.empty() ? "\n" : " " + gap.caveat + "\n";
  if (gap.memory_ceiling_tok_s) {
    text +=
        fmt::format("The measured ceilings are {:.1f} tok/s from memory bandwidth and {:.1f} tok/s from arithmetic.\n",
                    *gap.memory_ceiling_tok_s, *gap.compute_ceiling_tok_s);
  }
  if (gap.explained_share) {
    text += gap.explained_by.empty()
                ? "No finding with a known cost explains it.\n"
                : fmt::format("By the costs above, the findings ({}) explain {} of it and leave {:.1f}x.\n",
                              join(gap.explained_by, ", "), percent(*gap.explained_share),
                              std::max(*gap.factor / *gap.explained_factor, 1.0));
    text += gap.unpriced.empty() ? "" : "Not counted, as their cost is unknown: " + join(gap.unpriced, ", ") + ".\n";
  }
  return text;
}

std::string name_of(Pin pin) {
  return pin == Pin::governor ? "the performance governor" : "fixed-performance mode";
}

Check judge_pinned_clocks(Check before, Pin pin, const std::vector<ClockReading>& free,
                          const std::vector<ClockReading>& pinned) {
  const auto how = name_of(pin);
  const auto free_speeds = figures(free, &ClockReading::decode_tok_s);
  const auto pinned_speeds = figures(pinned, &ClockReading::decode_tok_s);
  if (free_speeds.empty() || pinned_speeds.empty()) {
    const auto clocks = figures(pinned, &ClockReading::clock_share);
    before.evidence += fmt::format("; {} was switched on and off again{}, but no speed could be measured", how,
                                   clocks.empty() ? "" : " and held the clocks at " + percent(mean(clocks)));
    return before;
  }
  const double gain = mean(pinned_speeds) / mean(free_speeds);
  const auto evidence = fmt::format("{}; our build decodes at {:.1f} tok/s with {} and {:.1f} without", before.evidence,
                                    mean(pinned_speeds), how, mean(free_speeds));
  if (gain >= k_tie && std::ranges::min(pinned_speeds) > std::ranges::max(free_speeds)) {
    return found("frequency", gain >= k_large_loss ? Severity::warning : Severity::minor, evidence,
                 measured(fmt::format("{:.2f}x in decode", gain), gain),
                 "An app cannot set the governor. It can ask for higher clocks with a PerformanceHintManager session.");
  }
  // Fixed-performance mode holds a clock below the maximum, so no gain from it clears nothing.
  if (pin == Pin::governor && gain < k_tie) {
    return ruled_out("frequency", evidence + ", which is no gain");
  }
  before.evidence = evidence + ", which settles nothing";
  return before;
}

} // namespace armdyno::doctor
