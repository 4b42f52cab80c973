#include "device/builds.hpp"
#include "report/report.hpp"
#include "report/sections.hpp"
#include "report/wording.hpp"
#include "util/text.hpp"
#include "util/units.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace armdyno::report {
namespace {

// Splits "470 MB" into its value and unit.
Figure figure_of(std::string label, const Cell& cell, std::string detail = {}) {
  const auto parts = split(cell.text, ' ');
  return {std::move(label), std::string(parts[0]), std::string(parts.size() > 1 ? parts[1] : ""), std::move(detail)};
}

Figure speed_figure(std::string label, std::optional<double> burst, const std::optional<Interval>& interval,
                    std::optional<double> sustained, std::optional<double> sustained_s) {
  Figure figure{std::move(label)};
  if (burst) {
    figure.value = number(*burst);
    figure.unit = join_present({margin(*burst, interval), "tok/s"}, " ");
  }
  if (sustained && sustained_s >= 1) {
    figure.detail = fmt::format("{} after {}", number(*sustained), format_duration(Seconds(*sustained_s)));
  }
  return figure;
}

std::vector<Figure> file_figures(const Standings& standings, const ModelFile& file) {
  const auto kl = standings.kl(*standings.winner);
  const auto kl_basis =
      fmt::format("on {}; budget {:g}", standings.winner->kl_on_device ? "device" : "host", standings.run.max_kl);
  const std::string kind = file.method == "stock" ? "stock " + file.name : file.method;
  std::vector<Figure> figures{figure_of("size", bytes_cell(file.bytes), kind),
                              figure_of("KL", kl_cell(kl), kl ? kl_basis : "quality unmeasured")};
  if (file.quality && file.quality->kl_by_text.contains(k_fresh_text)) {
    figures.push_back(
        figure_of("KL on fresh prose", kl_cell(file.quality->kl_by_text.at(k_fresh_text)), "which chose nothing"));
  }
  if (file.quality) {
    figures.push_back({"same next token", percent(file.quality->top_token_agreement)});
  }
  return figures;
}

std::vector<Figure> device_figures(const Standings& standings) {
  const Trial& trial = *standings.winner;
  std::vector<Figure> figures{{"speed", "", "", "emulated"}};
  if (standings.timed()) {
    figures = {speed_figure("decode", trial.decode_tok_s, trial.decode_interval_tok_s, trial.sustained_decode_tok_s,
                            trial.sustained_s),
               speed_figure("prefill", trial.prefill_tok_s, trial.prefill_interval_tok_s, trial.sustained_prefill_tok_s,
                            trial.sustained_s),
               figure_of("first token", milliseconds_cell(trial.first_token_ms))};
  }
  figures.push_back(
      figure_of("memory", bytes_cell(trial.peak_memory_bytes), fmt::format("context {}", trial.settings.ctx)));
  return figures;
}

std::string basis(const Standings& standings) {
  if (!standings.timed()) {
    return standings.name() + " is emulated: its timings are not speeds, and its memory includes the emulator's.";
  }
  return fmt::format("Measured on {}, {}.", standings.name(), workload_text(standings.run.workload));
}

Remark runtime_remark(Runtime runtime) {
  if (runtime == Runtime::server) {
    return {};
  }
  return {"Use", "In " + name_of(runtime) + ", as ship/README.md shows:",
          runtime == Runtime::llama_rn ? "ship/llama-rn-options.js" : "ship/armdyno_settings.h"};
}

Remark build_remark(const std::string& name) {
  const auto build = std::ranges::find(all_builds(), name, &Build::name);
  if (build == all_builds().end()) {
    return {"Build", name};
  }
  return {"Build", name + ": stock llama.cpp with", "-D" + join(build->cmake_options, " -D")};
}

std::string against_stock(const Standings& standings, const ModelFile& file) {
  if (file.name == k_stock_favourite) {
    return "The pick is stock Q4_K_M itself.";
  }
  const Trial* stock = standings.best_of(k_stock_favourite);
  if (stock == nullptr) {
    return "Against stock Q4_K_M: unknown, as it has no result on this device.";
  }
  const auto against = [](std::string_view label, const Cell& ours, const Cell& theirs) {
    return ours.value && theirs.value ? fmt::format("{}{} against {}", label, ours.text, theirs.text) : "";
  };
  const auto kl = against("KL ", kl_cell(standings.kl(*standings.winner)), kl_cell(standings.kl(*stock)));
  const auto size = against("", bytes_cell(file.bytes), bytes_cell(standings.run.file(stock->model).bytes));
  return fmt::format("Against stock Q4_K_M: {}.", join_present({standings.winner_against(*stock), kl, size}, "; "));
}

std::string reasons(const Standings& standings) {
  constexpr size_t most_named = 3;
  std::vector<std::string> tied;
  for (const Trial* trial : standings.valid) {
    if (standings.ties_with_winner(*trial)) {
      tied.push_back(fmt::format("{} ({})", trial->model == standings.winner->model ? "the same file" : trial->model,
                                 standings.detail(*trial)));
    }
  }
  if (const size_t count = tied.size(); count > most_named) {
    tied.resize(most_named - 1);
    tied.push_back(counted(count - tied.size(), "other finalist"));
  }
  return join_present({standings.pick->rule, tied.empty() ? "" : "It is a tie with " + listed(tied) + "."}, " ");
}

} // namespace

PickView view_pick(const Standings& standings) {
  const DevicePick& pick = *standings.pick;
  const ModelFile& file = standings.run.file(standings.run.recommendation->model);
  std::vector<std::string> argv{"llama-server", "-m", k_model_name};
  argv.append_range(pick.llama_args);

  std::vector<Remark> remarks{runtime_remark(standings.run.runtime),
                              {"Gains", gains_text(standings)},
                              build_remark(pick.build),
                              {"Why", reasons(standings)}};
  if (standings.device.facts.android && standings.timed()) {
    remarks.push_back({"Note",
                       "This ran in adb shell, which has other scheduling rights than an app. Confirm it in yours:",
                       "armdyno doctor PACKAGE model.gguf --observed TOK_S"});
  }
  std::erase_if(remarks, [](const Remark& remark) { return remark.text.empty(); });
  const bool has_requests = standings.run.workload.requests > 0;
  return {has_requests ? requests_lead(standings) : "",
          has_requests ? requests_table(standings) : Table(),
          (file.method == "given" && !file.quality) || has_requests ? "" : against_stock(standings, file),
          file_figures(standings, file),
          standings.run.runtime == Runtime::server ? shell_command(argv) : "",
          basis(standings),
          device_figures(standings),
          remarks};
}

} // namespace armdyno::report
