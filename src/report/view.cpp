#include "report/sections.hpp"
#include "report/wording.hpp"
#include "util/parallel.hpp"
#include "util/text.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace armdyno::report {
namespace {

std::string provenance(const Run& run) {
  std::vector<std::string> parts{run.created.substr(0, run.created.find('T')), "goal: " + name_of(run.goal),
                                 run.quick ? "quick search" : ""};
  for (const auto& [program, version] : run.versions) {
    parts.push_back(program + " " + version);
  }
  return join_present(parts, " · ");
}

std::vector<std::string> notices(const Run& run) {
  std::vector<std::string> sentences;
  if (!run.finished) {
    sentences.emplace_back("This run is unfinished and recommends nothing yet. Repeat its tune command to resume it.");
  } else if (!run.recommendation) {
    sentences.push_back(join_present({"No recommendation.", run.closest}, " "));
  }
  if (!run.trials.empty() && std::ranges::all_of(run.trials, [](auto& trial) { return trial.failure.has_value(); })) {
    sentences.push_back(fmt::format("No trial succeeded. The first: {}", run.trials.front().status()));
  }
  if (run.workload.requests > 0) {
    sentences.emplace_back(
        "This run holds text from your requests, in results.json, the report and ship/. Look before you share it.");
  }
  return sentences;
}

DeviceView view_device(const Standings& standings) {
  DeviceFacts facts = standings.device.facts;
  facts.name = standings.name();
  DeviceView view{facts.name, describe(facts), {}, standings.device.notes};
  if (standings.pick != nullptr) {
    view.pick = view_pick(standings);
  }
  if (standings.valid.empty()) {
    return view;
  }
  if (standings.timed()) {
    view.sections = {tradeoff_section(standings), shares_section(standings),    speeds_section(standings),
                     memory_section(standings),   sustained_section(standings), ceilings_section(standings)};
  } else {
    view.sections = {memory_section(standings)};
  }
  return view;
}

Row overview_row(const Standings& standings) {
  const Run& run = standings.run;
  Row row{{{run.model}, {standings.name() + (standings.timed() ? "" : " (emulated)")}}};
  if (standings.winner == nullptr) {
    row.cells.push_back({run.finished ? "no recommendation" : "unfinished"});
    row.tone = Tone::muted;
    return row;
  }
  const Trial& trial = *standings.winner;
  row.cells.insert(row.cells.end(), {{trial.model},
                                     {trial.build},
                                     kl_cell(standings.kl(trial)),
                                     number_cell(trial.prefill_tok_s, trial.prefill_interval_tok_s),
                                     number_cell(trial.decode_tok_s, trial.decode_interval_tok_s),
                                     milliseconds_cell(trial.first_token_ms),
                                     bytes_cell(trial.peak_memory_bytes),
                                     bytes_cell(run.file(trial.model).bytes)});
  return row;
}

} // namespace

RunView view_run(const Run& run, const std::filesystem::path& folder) {
  RunView view{run.model, provenance(run), {}, notices(run)};
  const auto* recommendation = final_recommendation(run);
  for (const auto& device : run.devices) {
    view.devices.push_back(view_device(Standings(run, device)));
    if (recommendation != nullptr && !view.devices.back().pick) {
      view.notices.push_back(fmt::format("No settings are recommended for {}.", view.devices.back().name));
    }
  }
  view.sections.push_back(quality_section(run));
  if (recommendation != nullptr) {
    view.gguf = (folder / k_model_name).lexically_normal().string();
    if (const auto& file = run.file(recommendation->model); !file.tensors.empty()) {
      view.sections.push_back(recipe_section(file));
    }
    if (!recommendation->answers.empty()) {
      view.sections.push_back(answers_section(*recommendation));
    }
  }
  view.sections.push_back(trials_section(run));
  return view;
}

Section overview_section(const std::vector<SavedRun>& runs) {
  Section section{"overview", "Recommendations side by side"};
  auto& [columns, rows] = section.table;
  columns = {{"Model"}, {"Device"}, {"File"}, {"Build"}};
  for (const char* title : {"KL", "Prefill tok/s", "Decode tok/s", "First token", "Memory", "Size"}) {
    columns.push_back({title, Align::right});
  }
  for (const auto& [folder, run] : runs) {
    for (const auto& device : run.devices) {
      rows.push_back(overview_row(Standings(run, device)));
      rows.back().cells.resize(columns.size());
    }
  }
  section.note = "Each row was measured on its own device and workload, and its KL is against its own original model. "
                 "A dash is unknown.";
  return section;
}

ReportView view_report(const std::vector<SavedRun>& runs, const std::filesystem::path& folder) {
  namespace fs = std::filesystem;
  ReportView view{runs.size() == 1 ? runs[0].run.model : counted(runs.size(), "run")};
  view.runs.resize(runs.size());
  parallel_for(runs.size(), [&](size_t i) {
    view.runs[i] = view_run(runs[i].run, fs::proximate(fs::absolute(runs[i].folder), fs::absolute(folder)));
  });
  if (auto overview = overview_section(runs); overview.table.rows.size() > 1) {
    view.overview = std::move(overview);
  }
  return view;
}

std::string each_run(const ReportView& view, const std::function<std::string(const RunView&)>& render) {
  std::vector<std::string> parts(view.runs.size());
  parallel_for(parts.size(), [&](size_t i) { parts[i] = render(view.runs[i]); });
  return join(parts, "");
}

void drop_empty_columns(Table& table, const std::function<bool(const Column&)>& may_go) {
  for (auto index = std::ssize(table.columns); index-- > 0;) {
    if ((!may_go || may_go(table.columns[index])) &&
        std::ranges::all_of(table.rows, [&](const Row& row) { return row.cells[index].text.empty(); })) {
      table.columns.erase(table.columns.begin() + index);
      std::ranges::for_each(table.rows, [&](Row& row) { row.cells.erase(row.cells.begin() + index); });
    }
  }
}

Table table_of_bars(std::string subject, const std::vector<Chart>& charts) {
  Table table{{{std::move(subject)}, {"Details"}}};
  for (const auto& chart : charts) {
    const auto& bars = std::get<BarChart>(chart).bars;
    table.columns.push_back({std::get<BarChart>(chart).title, Align::right});
    for (size_t i = 0; i < bars.size(); ++i) {
      if (i == table.rows.size()) {
        table.rows.push_back({{{bars[i].label}, {bars[i].detail}}, bars[i].tone});
      }
      table.rows[i].cells.push_back(bars[i].figure);
    }
  }
  return table;
}

} // namespace armdyno::report
