#include "tune/device_tuner.hpp"

#include "tune/search/endurance.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace armdyno {
namespace {

// The proof needs a few minutes at most. Sustained runs tell candidates apart only when they are long, so their
// share grows with the budget.
Seconds proof_length(Seconds budget) {
  return std::min(0.14 * budget, Seconds(300));
}

Seconds sustained_length(Seconds budget) {
  return budget * std::clamp(budget / Seconds(6000), 0.16, 0.4);
}

} // namespace

void DeviceTuner::survey() {
  m_survey = survey_files_and_builds(m_lab, m_judge, m_aim);
  m_survey_length = m_lab.used();
}

double DeviceTuner::share_done() const {
  if (!m_survey_length) {
    return static_cast<double>(m_lab.last_block()) / (m_lab.subjects().size() * m_lab.facts().builds.size());
  }
  // A quick search takes about three times as long as its survey.
  const Seconds left = m_aim.budget - *m_survey_length;
  return std::min((m_lab.used() - *m_survey_length) / (m_aim.quick ? std::min(left, 3 * *m_survey_length) : left),
                  0.99);
}

std::map<std::string, double> DeviceTuner::merit_by_file() {
  // One sample each is too little to choose a file by.
  constexpr int more_blocks = 3;
  auto close = by_merit(m_survey.tried, m_judge);
  const double best = close.empty() ? 0 : m_judge.merit(close[0]);
  std::erase_if(close, [&](auto& each) { return m_judge.merit(each) * 2 < best; });
  for (int block = 0; block < more_blocks && !m_lab.facts().emulated && m_lab.used() < m_aim.budget / 3; ++block) {
    m_lab.run_block(close, [&](auto&) { return m_lab.short_probe(Part::turn); }, "search");
  }
  std::map<std::string, double> merits;
  for (const Candidate& candidate : by_merit(m_survey.tried, m_judge)) {
    if (!merits.contains(candidate.model) && m_judge.qualifies(candidate)) {
      merits[candidate.model] = m_judge.merit(candidate);
    }
  }
  return merits;
}

std::optional<DeviceTuner::Result> DeviceTuner::finish(const std::optional<std::string>& only_file) {
  auto candidates = m_survey.tried;
  std::erase_if(candidates, [&](auto& each) { return each.model != only_file.value_or(each.model); });
  const Seconds proof_starts = m_aim.budget - proof_length(m_aim.budget);
  const Seconds sustained = sustained_length(m_aim.budget);
  // A winner that crashes or outgrows its memory in the longer runs is out, and the search goes on without it.
  while (auto finalists = search(m_lab, m_judge, m_aim, candidates, proof_starts - sustained)) {
    if (!m_aim.quick && !m_lab.facts().emulated) {
      const Seconds end = std::min(proof_starts, m_lab.used() + 2 * sustained);
      finalists = choose_on_sustained_speed(m_lab, m_judge, m_aim, *finalists, end);
    }
    const Proof proof = prove(m_lab, m_aim, *finalists, m_aim.budget);
    if (m_judge.may_qualify(finalists->winner)) {
      return Result{finalists->winner, proof, rule()};
    }
  }
  return std::nullopt;
}

std::string DeviceTuner::rule() const {
  if (m_lab.facts().emulated) {
    return "An emulator's timings are not speeds, so the pick is the file that reads the fewest bytes per token "
           "within the budgets, on the widest instruction set that ran it, with one thread for each fast core.";
  }
  const std::map<std::string, std::string> best{{"turn", "fastest chat turn"},
                                                {"decode", "fastest decode"},
                                                {"prefill", "fastest prefill"},
                                                {"memory", "least memory"}};
  return fmt::format("The {} within the budgets{}; among ties, the higher quality and then the less memory.",
                     best.at(m_aim.goal), m_aim.quick || m_aim.goal == "memory" ? "" : ", under sustained load");
}

std::vector<std::string> DeviceTuner::notes() const {
  auto notes = m_lab.notes();
  if (m_survey.skipped > 0) {
    notes.push_back(
        fmt::format("{} unlikely pairs of file and build were not tried, to keep to --budget.", m_survey.skipped));
  }
  return notes;
}

std::optional<std::string> common_file(const std::vector<std::map<std::string, double>>& merits) {
  std::optional<std::string> best;
  double best_total = -HUGE_VAL;
  for (const auto& [file, unused] : merits.at(0)) {
    double total = 0;
    for (const auto& device : merits) {
      total += device.contains(file) ? std::log(device.at(file)) : -HUGE_VAL;
    }
    if (total > best_total) {
      best_total = total;
      best = file;
    }
  }
  return best;
}

} // namespace armdyno
