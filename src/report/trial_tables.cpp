#include "report/sections.hpp"
#include "report/wording.hpp"
#include "util/text.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace armdyno::report {
namespace {

// A trial, and what its run knows of it.
struct Entry {
  const Trial& trial;
  std::string device;
  std::string stage;
  Tone tone = Tone::plain;
};

enum class Audience { everyone, report };

struct TrialColumn {
  Column column;
  Cell (*cell)(const Entry&);
  Audience audience = Audience::everyone;
};

Cell other_settings(const Entry& entry) {
  const Settings& settings = entry.trial.settings;
  const auto text = differences(settings, {.threads = settings.threads, .batch_threads = settings.batch_threads});
  return {text.empty() ? "defaults" : text};
}

const std::vector<TrialColumn>& trial_columns() {
  using enum Align;
  using E = const Entry&;
  static const std::vector<TrialColumn> columns{
      {{"Device"}, [](E e) { return Cell{e.device}; }},
      {{"File"}, [](E e) { return Cell{e.trial.model}; }},
      {{"Build"}, [](E e) { return Cell{e.trial.build}; }},
      {{"Stage"}, [](E e) { return Cell{e.stage}; }, Audience::report},
      {{"Threads", right}, [](E e) { return Cell{threads_text(e.trial.settings), e.trial.settings.threads}; }},
      {{"Prefill tok/s", right},
       [](E e) { return number_cell(e.trial.prefill_tok_s, e.trial.prefill_interval_tok_s); }},
      {{"Decode tok/s", right}, [](E e) { return number_cell(e.trial.decode_tok_s, e.trial.decode_interval_tok_s); }},
      {{"Turn s", right}, [](E e) { return number_cell(e.trial.turn_s); }, Audience::report},
      {{"KL", right}, [](E e) { return kl_cell(e.trial.kl); }, Audience::report},
      {{"Settings"}, other_settings, Audience::report},
      {{"First token", right}, [](E e) { return milliseconds_cell(e.trial.first_token_ms); }},
      {{"Wait", right}, [](E e) { return milliseconds_cell(e.trial.request_ms); }},
      {{"Slow wait", right}, [](E e) { return milliseconds_cell(e.trial.slow_request_ms); }},
      {{"Cold first token", right}, [](E e) { return milliseconds_cell(e.trial.cold_first_token_ms); }},
      {{"Cold wait", right}, [](E e) { return milliseconds_cell(e.trial.cold_request_ms); }},
      {{"Load", right}, [](E e) { return milliseconds_cell(e.trial.load_ms); }},
      {{"Memory", right}, [](E e) { return bytes_cell(e.trial.peak_memory_bytes); }},
      {{"Size", right}, [](E e) { return bytes_cell(e.trial.file_bytes); }},
      {{"Compute", right}, [](E e) { return percent_cell(e.trial.compute_share); }},
      {{"Bandwidth", right}, [](E e) { return percent_cell(e.trial.bandwidth_share); }},
      {{"Status"}, [](E e) { return Cell{e.trial.status() + (e.trial.emulated ? " (emulated)" : "")}; }},
  };
  return columns;
}

// The device has a column only where there are several.
Table table_of(const std::vector<Entry>& entries, Audience audience) {
  const bool one_device = std::ranges::all_of(entries, [&](auto& entry) { return entry.device == entries[0].device; });
  Table table{{}, std::vector<Row>(entries.size())};
  for (const auto& each : trial_columns()) {
    if ((each.column.title == "Device" && one_device) || each.audience > audience) {
      continue;
    }
    table.columns.push_back(each.column);
    for (size_t i = 0; i < entries.size(); ++i) {
      table.rows[i].cells.push_back(each.cell(entries[i]));
      table.rows[i].tone = entries[i].tone;
    }
  }
  // Requests and random tokens fill different columns.
  const bool has_requests =
      std::ranges::any_of(entries, [](auto& each) { return each.trial.cold_request_ms.has_value(); });
  drop_empty_columns(table, [&](const Column& column) {
    return has_requests || lowercase(column.title).contains("wait") || column.title.starts_with("Cold");
  });
  return table;
}

void add_entries(const Standings& standings, std::vector<Entry>& entries) {
  const std::string device = standings.name();
  for (const Trial* trial : standings.valid) {
    const bool won = trial == standings.winner;
    const char* stage = won                                  ? "pick"
                        : !standings.timed()                 ? "ran"
                        : standings.ties_with_winner(*trial) ? "tie"
                        : is_finalist(*trial)                ? "finalist"
                                                             : "screened";
    entries.push_back({*trial, device, stage, won ? Tone::pick : Tone::plain});
  }
  for (const auto& trial : standings.run.trials) {
    if (trial.device == standings.device.facts.serial && trial.failure) {
      entries.push_back({trial, device, "no result", Tone::bad});
    }
  }
}

using Tally = std::map<std::string, size_t>;

void add_commonest(const Tally& reasons, std::string_view noun, std::vector<std::string>& insights) {
  constexpr size_t most = 3;
  std::vector<std::pair<std::string, size_t>> sorted(reasons.begin(), reasons.end());
  std::ranges::sort(sorted, std::greater(), [](const auto& each) { return std::tie(each.second, each.first); });
  sorted.resize(std::min(sorted.size(), most));
  for (const auto& [reason, count] : sorted) {
    insights.push_back(fmt::format("{} ({}).", counted(count, noun), reason));
  }
}

} // namespace

Table bench_table(const std::vector<Trial>& trials) {
  std::vector<Entry> entries;
  entries.reserve(trials.size());
  for (const auto& trial : trials) {
    entries.push_back({trial, trial.device});
  }
  return table_of(entries, Audience::everyone);
}

Section trials_section(const Run& run) {
  std::vector<Entry> entries;
  for (const auto& device : run.devices) {
    add_entries(Standings(run, device), entries);
  }
  Section section{"trials", "Every trial"};
  const auto failed = std::ranges::count(entries, Tone::bad, &Entry::tone);
  section.insights = {fmt::format("{}, of which {} gave no result.", counted(entries.size(), "trial"),
                                  failed == 0 ? "none" : std::to_string(failed))};
  Tally failures;
  Tally discarded;
  for (const auto& trial : run.trials) {
    if (trial.failure) {
      ++failures[trial.status()];
    }
    for (const auto& sample : trial.samples) {
      if (!sample.counts()) {
        ++discarded[name_of(sample.discarded)];
      }
    }
  }
  add_commonest(failures, "trial", section.insights);
  add_commonest(discarded, "discarded sample", section.insights);
  section.table = table_of(entries, Audience::report);
  section.note = "Figures are measured; a dash is unknown. Threads are for decode/prefill. Compute and bandwidth are "
                 "prefill's and decode's shares of the device's ceilings.";
  return section;
}

} // namespace armdyno::report
