#include "report/sections.hpp"
#include "report/wording.hpp"
#include "results/estimates.hpp"
#include "util/units.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace armdyno::report {
namespace {

// One reading through a trial's unbroken work, against the seconds since its first sample.
Line sustained_line(const Standings& standings, const Trial& trial, std::optional<double> Sample::* reading) {
  Line line{trial.model, {}, &trial == standings.winner ? Tone::pick : Tone::plain};
  if (standings.best_of(trial.model) != &trial) {
    line.label += " (" + standings.detail(trial) + ")";
  }
  std::optional<double> start_s;
  for (const auto& sample : trial.samples) {
    if (sample.phase == Phase::sustained && sample.counts() && sample.*reading) {
      start_s = start_s.value_or(sample.at_s);
      line.points.push_back({sample.at_s - *start_s, *(sample.*reading)});
    }
  }
  return line;
}

Plot sustained_plot(const Standings& standings, std::string title, std::optional<double> Sample::* reading,
                    Origin origin) {
  Plot plot{std::move(title), "Seconds of unbroken work", origin};
  for (const Trial* trial : standings.valid) {
    if (auto line = sustained_line(standings, *trial, reading); line.points.size() > 1) {
      plot.lines.push_back(std::move(line));
    }
  }
  return plot;
}

std::string slowdown_sentence(const Trial& trial, const Workload& workload) {
  const double burst = *trial.decode_tok_s;
  const double sustained = *trial.sustained_decode_tok_s;
  const auto cool = mean_speed(in_phase(trial.samples, Phase::final), Part::decode, workload);
  const auto hot = mean_speed(heated_samples(trial.samples), Part::decode, workload);
  const auto change = percent(std::abs(sustained / burst - 1));
  const bool is_tie = cool && hot && judge(log_quotient(*hot, *cool)).verdict == Verdict::tie;
  return fmt::format("After {}, the pick decodes {} tok/s, {} its burst speed.",
                     format_duration(Seconds(*trial.sustained_s)), number(sustained),
                     is_tie ? "a tie with" : change + (sustained < burst ? " below" : " above"));
}

} // namespace

Section memory_section(const Standings& standings) {
  Section section{"memory", "Memory against free RAM"};
  BarChart chart{"Peak memory"};
  double largest = 0;
  for (const Trial* trial : standings.best) {
    chart.bars.push_back(
        {trial->model, standings.detail(*trial), bytes_cell(trial->peak_memory_bytes), {}, standings.tone(*trial)});
    largest = std::max(largest, chart.bars.back().figure.value.value_or(0));
  }
  std::ranges::sort(chart.bars, {}, [](const Bar& bar) { return bar.figure.value; });

  const Cell free = bytes_cell(standings.device.facts.free_memory_bytes);
  const Cell budget = bytes_cell(standings.device.memory_budget_bytes);
  // A limit much further out would squeeze the bars to nothing.
  constexpr double furthest = 6;
  for (const auto& [label, limit] : {std::pair("budget", budget), std::pair("free", free)}) {
    if (limit.value && *limit.value <= furthest * largest) {
      chart.markers.push_back({*limit.value, fmt::format("{} {}", label, limit.text)});
    }
  }
  if (chart.markers.empty() && free.value) {
    chart.title += ", with free RAM far off the scale";
  }
  const Cell peak = bytes_cell(standings.winner != nullptr ? standings.winner->peak_memory_bytes : std::nullopt);
  if (peak.value && free.value) {
    section.insights.push_back(fmt::format("The pick peaks at {}, which is {} of the {} that was free.", peak.text,
                                           percent(*peak.value / *free.value), free.text));
  } else {
    section.insights.push_back(fmt::format("Free RAM was {}.", free.value ? free.text : "unknown"));
  }
  if (budget.value) {
    section.insights.push_back(fmt::format("The memory budget is {}.", budget.text));
  }
  section.charts = {std::move(chart)};
  section.table = table_of_bars("File", section.charts);
  section.note = fmt::format("Measured with the whole KV cache of {} tokens{}.", standings.run.ctx,
                             standings.timed() ? "" : ", and the emulator's own memory");
  return section;
}

Section sustained_section(const Standings& standings) {
  Section section{"sustained", "Speed and heat over time"};
  const Trial* winner = standings.winner;
  if (winner != nullptr && winner->decode_tok_s > 0 && winner->sustained_decode_tok_s && winner->sustained_s) {
    section.insights.push_back(slowdown_sentence(*winner, standings.run.workload));
  }
  auto speed = sustained_plot(standings, "Decode tok/s", &Sample::decode_tok_s, Origin::zero);
  if (speed.lines.empty()) {
    if (section.insights.empty()) {
      section.insights = {standings.run.quick ? "Unknown: --quick does not measure sustained speed."
                                              : "Unknown: no trial ran long enough to show its sustained speed."};
    }
    return section;
  }
  section.charts = {std::move(speed)};
  auto heat = sustained_plot(standings, "Temperature °C", &Sample::temperature_c, Origin::fitted);
  if (heat.lines.empty()) {
    section.insights.emplace_back("Temperature is unknown: the device reported none.");
  } else {
    const auto& [label, points, tone] = heat.lines.front();
    section.insights.push_back(fmt::format("Running {}, the device went from {:.0f} °C to {:.0f} °C.",
                                           tone == Tone::pick ? "it" : label, points.front().y, points.back().y));
    section.charts.emplace_back(std::move(heat));
  }
  section.table.columns = {{"File"},
                           {"Details"},
                           {"Burst decode tok/s", Align::right},
                           {"Sustained decode tok/s", Align::right},
                           {"After", Align::right}};
  for (const Trial* trial : standings.valid) {
    if (trial->sustained_s) {
      section.table.rows.push_back({{{trial->model},
                                     {standings.detail(*trial)},
                                     number_cell(trial->decode_tok_s, trial->decode_interval_tok_s),
                                     number_cell(trial->sustained_decode_tok_s),
                                     {format_duration(Seconds(*trial->sustained_s)), trial->sustained_s}},
                                    standings.tone(*trial)});
    }
  }
  return section;
}

Section ceilings_section(const Standings& standings) {
  Section section{"ceilings", "Share of the ceiling"};
  const auto& ceilings = standings.device.ceilings;
  if (!ceilings) {
    section.insights = {"The device's ceilings are unknown: this run did not measure them."};
    return section;
  }
  BarChart compute{"Prefill, of the multiply rate", {}, {{1, number(ceilings->multiply_gop_s) + " GOP/s"}}};
  BarChart bandwidth{"Decode, of the memory bandwidth", {}, {{1, number(ceilings->memory_gb_s) + " GB/s"}}};
  for (const Trial* trial : standings.best) {
    const auto bar = [&](std::optional<double> share) {
      return Bar{trial->model, standings.detail(*trial), percent_cell(share), {}, standings.tone(*trial)};
    };
    compute.bars.push_back(bar(trial->compute_share));
    bandwidth.bars.push_back(bar(trial->bandwidth_share));
  }
  const auto say = [&](std::string_view phase, std::optional<double> share, std::string_view ceiling,
                       const BarChart& chart) {
    if (share) {
      section.insights.push_back(fmt::format("{} uses {} of this device's measured {}, {}.", phase, percent(*share),
                                             ceiling, chart.markers[0].label));
    }
  };
  if (standings.winner != nullptr) {
    say("Decode", standings.winner->bandwidth_share, "memory bandwidth", bandwidth);
    say("Prefill", standings.winner->compute_share, "8-bit multiply rate", compute);
  }
  section.charts = {std::move(compute), std::move(bandwidth)};
  section.table = table_of_bars("File", section.charts);
  section.note = "Near its ceiling, decode gets faster only by reading fewer bytes.";
  return section;
}

} // namespace armdyno::report
