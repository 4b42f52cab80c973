#include "report/sections.hpp"
#include "report/wording.hpp"
#include "results/estimates.hpp"
#include "util/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace armdyno::report {
namespace {

Cell count_cell(std::optional<int> count, int total) {
  return count && total > 0 ? Cell{fmt::format("{} of {}", *count, total), *count} : Cell{};
}

std::string share_text(int count, int total) {
  const Interval share = share_interval(count, total);
  return fmt::format("{} of {} ({} to {})", count, total, percent(share.low), percent(share.high));
}

// The file's replay beside the pick, with the pick's settings.
const Trial* replayed(const Standings& standings, const ModelFile& file) {
  const auto found = std::ranges::find_if(standings.valid, [&](const Trial* trial) {
    return trial->model == file.name && trial->settings == standings.winner->settings &&
           std::ranges::any_of(trial->samples,
                               [](auto& each) { return each.phase == Phase::final && each.request_ms; });
  });
  return found == standings.valid.end() ? nullptr : *found;
}

Row file_row(const Standings& standings, const ModelFile& file) {
  static const Trial untimed;
  const Trial* trial = replayed(standings, file);
  const Trial& times = trial != nullptr ? *trial : untimed;
  const bool is_pick = file.name == standings.winner->model;
  const Agreement agreement = (is_pick ? standings.winner->agreement : file.agreement).value_or(Agreement());
  return {{{file.name},
           milliseconds_cell(times.request_ms),
           milliseconds_cell(times.cold_first_token_ms),
           count_cell(agreement.same_tool_calls, agreement.tool_calls),
           count_cell(agreement.same_answers, agreement.requests),
           count_cell(agreement.right, agreement.expected),
           kl_cell(file.quality ? std::optional(file.quality->kl) : std::nullopt),
           bytes_cell(file.bytes)},
          is_pick                                                                 ? Tone::pick
          : standings.run.budget(standings.device).check(file.evidence()).empty() ? Tone::plain
                                                                                  : Tone::bad};
}

std::string wait_sentences(const Trial& trial) {
  const auto time = [](std::optional<double> milliseconds) { return milliseconds_cell(milliseconds).text; };
  std::vector<std::string> sentences;
  if (trial.request_ms) {
    sentences.push_back(fmt::format(
        "A whole answer takes {}, and its first token {}; for the slowest tenth, {} and {}.", time(trial.request_ms),
        time(trial.first_token_ms), time(trial.slow_request_ms), time(trial.slow_first_token_ms)));
  }
  if (trial.cold_first_token_ms) {
    sentences.push_back(fmt::format("With nothing saved, the first request waits {} for its first token.",
                                    time(trial.cold_first_token_ms)));
  }
  return join(sentences, " ");
}

std::string answer_sentences(const Agreement& agreement) {
  std::vector<std::string> sentences{agreement.tool_calls > 0
                                         ? fmt::format("It makes the original model's tool calls in {}.",
                                                       share_text(agreement.same_tool_calls, agreement.tool_calls))
                                         : fmt::format("It gives the original model's answer, word for word, in {}.",
                                                       share_text(agreement.same_answers, agreement.requests))};
  if (agreement.right && agreement.original_right) {
    sentences.push_back(fmt::format("It gives the expected answer in {}; the original does in {}.",
                                    share_text(*agreement.right, agreement.expected), *agreement.original_right));
  }
  return join(sentences, " ");
}

} // namespace

std::string requests_lead(const Standings& standings) {
  const Trial& trial = *standings.winner;
  return join_present({wait_sentences(trial), trial.agreement ? answer_sentences(*trial.agreement) : ""}, " ");
}

Table requests_table(const Standings& standings) {
  Table table{{{"File"}}};
  for (const char* title : {"Wait", "Cold first token", "Same tool calls", "Same answer", "Right", "KL", "Size"}) {
    table.columns.push_back({title, Align::right});
  }
  for (const ModelFile& file : standings.run.files) {
    if (!file.failure) {
      table.rows.push_back(file_row(standings, file));
    }
  }
  std::ranges::stable_sort(table.rows, {}, [](const Row& row) {
    return std::pair(row.tone != Tone::pick, row.cells[1].value.value_or(HUGE_VAL));
  });
  drop_empty_columns(table);
  return table;
}

std::string gains_text(const Standings& standings) {
  std::vector<std::string> parts;
  for (const auto& [factor, ratio] : standings.device.gains) {
    const bool is_off = factor == k_speculation_factor && standings.winner->settings.speculation.kind == Drafter::none;
    parts.push_back(fmt::format("{}: {}{}", factor, ratio_text(ratio), is_off ? ", so off" : ""));
  }
  return join(parts, "; ");
}

} // namespace armdyno::report
