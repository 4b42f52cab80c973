#include "report/sections.hpp"
#include "report/wording.hpp"
#include "util/text.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace armdyno::report {
namespace {

// Steps through the points that no other beats in both quality and speed. There is at least one.
Line frontier(std::vector<Point> points) {
  std::ranges::sort(points, {}, [](const Point& point) { return std::pair(point.x, -point.y); });
  Line line{"frontier: the fastest at each loss", {}, Tone::muted};
  for (const auto& point : points) {
    if (line.points.empty()) {
      line.points.push_back({point.x, point.y});
    } else if (const double reached = line.points.back().y; point.y > reached) {
      line.points.insert(line.points.end(), {{point.x, reached}, {point.x, point.y}});
    }
  }
  line.points.push_back({points.back().x, line.points.back().y});
  return line;
}

std::vector<std::string> tradeoff_insights(const Standings& standings) {
  std::vector<std::string> insights;
  std::vector<std::string> over;
  const Trial* rival = nullptr;
  for (const Trial* trial : standings.best) {
    if (misses(*trial, Limit::kl)) {
      over.push_back(trial->model);
    } else if (const auto pace = standings.pace(*trial); pace && standings.tone(*trial) == Tone::plain) {
      rival = rival == nullptr || pace->value > standings.pace(*rival)->value ? trial : rival;
    }
  }
  if (const auto outcome = rival != nullptr ? standings.winner_against(*rival) : ""; !outcome.empty()) {
    insights.push_back(
        fmt::format("Against {}, the fastest other file inside the budgets: {}.", rival->model, outcome));
  }
  if (!over.empty()) {
    insights.push_back(fmt::format("{} {} over the KL budget of {:g}.", listed(over), over.size() == 1 ? "is" : "are",
                                   standings.run.max_kl));
  }
  return insights;
}

std::string largest_factor(const std::vector<Share>& shares, Ratio Share::* phase, std::string_view phase_name) {
  const Share* largest = nullptr;
  for (const auto& share : shares) {
    if ((share.*phase).verdict == Verdict::faster &&
        (largest == nullptr || (share.*phase).value > (largest->*phase).value)) {
      largest = &share;
    }
  }
  if (largest == nullptr) {
    return fmt::format("No factor makes {} measurably faster.", phase_name);
  }
  return fmt::format("The largest measured gain in {} is {}, from {}.", phase_name, ratio_text(largest->*phase),
                     largest->factor);
}

Bar share_bar(const Share& share, const Ratio& ratio) {
  const Tone tone = ratio.verdict == Verdict::faster ? Tone::pick
                    : ratio.verdict == Verdict::tie  ? Tone::muted
                                                     : Tone::bad;
  return {share.factor,
          join_present({share.from, share.to}, " → "),
          {ratio_text(ratio), ratio.value},
          ratio.interval,
          tone};
}

// The instruction set often gives several times what any other factor does, so its bar may run off the scale.
double reach_for(const std::vector<Share>& shares) {
  const auto gain = [](const Ratio& ratio) { return ratio.verdict == Verdict::tie ? 1 : ratio.value; };
  std::vector<double> gains{1, 1};
  for (const auto& share : shares) {
    gains.push_back(std::max(gain(share.prefill), gain(share.decode)));
  }
  std::ranges::sort(gains, std::greater());
  return std::min(1.15 * gains[0], 1.5 * gains[1]);
}

// Each file's best trial, and as many other finalists as a chart can hold.
std::vector<const Trial*> contenders(const Standings& standings) {
  constexpr size_t most = 10;
  auto trials = standings.best;
  for (const Trial* trial : standings.valid) {
    if (trials.size() < most && is_finalist(*trial) && !std::ranges::contains(trials, trial)) {
      trials.push_back(trial);
    }
  }
  std::ranges::sort(
      trials, {}, [&](const Trial* trial) { return std::pair(-standings.pace(*trial).value_or(Pace()).value, trial); });
  return trials;
}

} // namespace

Section tradeoff_section(const Standings& standings) {
  Section section{"tradeoff", "Speed against quality", tradeoff_insights(standings)};
  section.table.columns = {{"File"}, {"Details"}, {"KL", Align::right}, {standings.pace_unit(), Align::right}};
  Plot plot{standings.pace_unit(), "Loss against the original model (KL)"};
  plot.x_limit = {standings.run.max_kl, "budget"};
  std::vector<Point> files;
  for (const Trial* trial : standings.valid) {
    const auto kl = standings.kl(*trial);
    const auto pace = standings.pace(*trial);
    if (!kl || !pace) {
      continue;
    }
    const Cell speed = number_cell(pace->value, pace->interval);
    const std::string detail = standings.detail(*trial);
    const auto tip = fmt::format("{} ({}): {}, KL {}", trial->model, detail, speed.text, kl_text(*kl));
    if (standings.best_of(trial->model) == trial) {
      files.push_back({*kl, pace->value, trial->model, tip, standings.tone(*trial)});
      section.table.rows.push_back({{{trial->model}, {detail}, kl_cell(kl), speed}, standings.tone(*trial)});
    } else {
      plot.points.push_back({*kl, pace->value, "", tip, Tone::muted});
    }
  }
  if (files.empty()) {
    section.insights = {"Unknown: no file has both its quality and its speed measured."};
    return section;
  }
  plot.lines = {frontier(files)};
  plot.points.append_range(files);
  section.charts = {std::move(plot)};
  section.note = "Each file is named at its best trial. Higher is faster; left is closer to the original.";
  return section;
}

Section shares_section(const Standings& standings) {
  Section section{"shares", "Where the speed comes from"};
  const auto& shares = standings.device.shares;
  if (shares.empty()) {
    section.insights = {"Unknown: this run compared no factor on its own."};
    return section;
  }
  BarChart prefill{"Prefill", {}, {{1, "no change"}}, 1, reach_for(shares)};
  BarChart decode = prefill;
  decode.title = "Decode";
  std::vector<std::string> ties;
  for (const auto& share : shares) {
    prefill.bars.push_back(share_bar(share, share.prefill));
    decode.bars.push_back(share_bar(share, share.decode));
    if (share.prefill.verdict == Verdict::tie && share.decode.verdict == Verdict::tie) {
      ties.push_back(share.factor);
    }
  }
  section.insights = {largest_factor(shares, &Share::prefill, "prefill"),
                      largest_factor(shares, &Share::decode, "decode")};
  if (!ties.empty()) {
    section.insights.push_back(fmt::format("A tie in both: {}.", join(ties, "; ")));
  }
  section.charts = {std::move(prefill), std::move(decode)};
  section.table = table_of_bars("Factor", section.charts);
  for (auto& row : section.table.rows) {
    row.tone = Tone::plain;
  }
  section.note = "Each factor is changed alone, with all else equal.";
  return section;
}

Section speeds_section(const Standings& standings) {
  Section section{"speeds", "Prefill and decode"};
  BarChart prefill{"Prefill tok/s"};
  BarChart decode{"Decode tok/s"};
  for (const Trial* trial : contenders(standings)) {
    const auto bar = [&](std::optional<double> speed, const std::optional<Interval>& interval) {
      return Bar{trial->model, standings.detail(*trial), number_cell(speed, interval), interval,
                 standings.tone(*trial)};
    };
    prefill.bars.push_back(bar(trial->prefill_tok_s, trial->prefill_interval_tok_s));
    decode.bars.push_back(bar(trial->decode_tok_s, trial->decode_interval_tok_s));
  }
  if (const Trial* winner = standings.winner; winner != nullptr && winner->turn_s && winner->decode_tok_s > 0) {
    const double decode_s = standings.run.workload.generate_tokens / *winner->decode_tok_s;
    section.insights.push_back(fmt::format("With the pick, a chat turn takes {} s, and {} of that is decode.",
                                           number(*winner->turn_s), percent(decode_s / *winner->turn_s)));
  }
  const auto ties = std::ranges::count_if(standings.valid, [&](auto* one) { return standings.ties_with_winner(*one); });
  if (ties > 0) {
    section.insights.push_back(fmt::format("It is a tie with {}.", counted(ties, "other finalist")));
  }
  section.charts = {std::move(prefill), std::move(decode)};
  section.table = table_of_bars("File", section.charts);
  section.note = "Intervals are 95%. Screened figures come from short samples; the others from fresh, longer ones.";
  return section;
}

} // namespace armdyno::report
