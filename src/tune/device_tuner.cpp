#include "tune/device_tuner.hpp"

#include "tune/emulator_plan.hpp"
#include "tune/search/endurance.hpp"
#include "tune/search/rematch.hpp"
#include "tune/search/requests.hpp"
#include "util/units.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace armdyno {
namespace {

constexpr int k_most_rematches = 3;
constexpr double k_survey_share = 0.55;

// When each step starts at the latest, in device time.
struct Timetable {
  explicit Timetable(const Aim& aim) {
    // The proof needs a few minutes at most. Sustained runs tell candidates apart only when they are long, so their
    // share grows with the budget. With the app's requests, random tokens only screen, and get half as much.
    const Seconds for_requests = aim.requests > 0 ? aim.budget / 2 : Seconds(0);
    const Seconds for_tokens = aim.budget - for_requests;
    proof_starts = aim.budget - std::min(0.14 * for_tokens, Seconds(300));
    request_proof_starts = proof_starts - 0.4 * for_requests;
    requests_start = proof_starts - for_requests;
    sustained_starts = requests_start - for_tokens * std::clamp(for_tokens / Seconds(9000), 0.1, 0.4);
    survey_starts = 0.5 * sustained_starts;
  }

  Seconds survey_starts, sustained_starts, requests_start, request_proof_starts, proof_starts;
};

std::string rematch_text(const std::optional<Rematch>& rematch) {
  if (!rematch) {
    return "";
  }
  return rematch->decided ? " The proof contradicted the search, and a second race decided."
                          : " The proof contradicted the search, and a second race stayed undecided, so this is the "
                            "steadiest choice.";
}

} // namespace

void DeviceTuner::time_stand_in() {
  if (m_aim.stand_in) {
    search_on_stand_in(m_lab, m_aim, Timetable(m_aim).survey_starts);
    m_stand_in_length = m_lab.used();
    m_stand_in_blocks = m_lab.last_block();
  }
}

void DeviceTuner::survey() {
  const Seconds shared_with_search = Timetable(m_aim).sustained_starts - m_lab.used();
  m_survey = survey_files_and_builds(m_lab, m_judge, m_aim, m_lab.used() + k_survey_share * shared_with_search);
  m_survey_length = m_lab.used();
}

double DeviceTuner::share_done() const {
  if (!m_survey_length) {
    return static_cast<double>(m_lab.last_block() - m_stand_in_blocks) /
           (m_lab.subjects().size() * m_lab.facts().builds.size());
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
  for (int block = 0; block < more_blocks && m_lab.has_speeds() && m_lab.used() - m_stand_in_length < m_aim.budget / 3;
       ++block) {
    m_lab.run_block(close, [&](auto&) { return m_lab.short_probe(Part::turn); }, Phase::search);
  }
  std::map<std::string, double> merits;
  for (const Candidate& candidate : by_merit(m_survey.tried, m_judge)) {
    if (!merits.contains(candidate.model) && m_judge.qualifies(candidate)) {
      merits[candidate.model] = m_lab.facts().emulated ? emulator_merit(m_lab, candidate) : m_judge.merit(candidate);
    }
  }
  return merits;
}

std::optional<DeviceTuner::Result> DeviceTuner::finish(const std::optional<std::string>& only_file) {
  const auto wanted = [&](std::vector<Candidate> all) {
    std::erase_if(all, [&](auto& each) { return each.model != only_file.value_or(each.model); });
    return all;
  };
  const auto candidates = wanted(m_survey.tried);
  if (m_lab.facts().emulated) {
    const auto pick = pick_on_emulator(m_lab, m_judge, candidates);
    return pick ? std::optional(Result{*pick, {}, k_emulator_rule}) : std::nullopt;
  }
  return search_and_prove(candidates).or_else([&] {
    const auto reserve = wanted(m_survey.in_reserve);
    m_lab.run_block(reserve, [&](auto&) { return m_lab.short_probe(Part::turn); }, Phase::search);
    return search_and_prove(reserve);
  });
}

std::optional<DeviceTuner::Result> DeviceTuner::search_and_prove(const std::vector<Candidate>& surveyed) {
  const Timetable times(m_aim);
  // A winner that crashes or outgrows its memory in the longer runs is out, and the search goes on without it.
  while (auto finalists = search(m_lab, m_judge, m_aim, surveyed, times.sustained_starts)) {
    if (!m_aim.quick) {
      const Seconds longest = 2 * (times.requests_start - times.sustained_starts);
      finalists = choose_on_sustained_speed(m_lab, m_judge, m_aim, *finalists,
                                            std::min(times.requests_start, m_lab.used() + longest));
    }
    const Settings before_drafts = finalists->winner.settings;
    std::vector<Gain> gains;
    if (m_aim.requests > 0) {
      finalists = race_on_requests(m_lab, m_judge, m_aim, *finalists, times.request_proof_starts, gains);
    }
    const auto prove_winner = [&]() -> std::optional<Proof> {
      std::vector<Gain> all_gains = gains;
      if (m_aim.requests > 0) {
        finalists->winner = prove_on_requests(m_lab, m_judge, m_aim, finalists->winner, before_drafts, m_survey.tried,
                                              times.proof_starts, all_gains);
      }
      if (!m_judge.qualifies(finalists->winner)) {
        return std::nullopt;
      }
      Proof proof = prove(m_lab, m_aim, *finalists, m_aim.budget);
      proof.gains = all_gains;
      return proof;
    };
    auto proof = prove_winner();
    std::optional<Rematch> rematch;
    // One lucky sample can win a short race, so its winner's proof may contradict it too.
    for (int count = 0; proof && count < k_most_rematches; ++count) {
      const auto next = race_again_if_contradicted(m_lab, m_judge, m_aim, *finalists);
      rematch = next ? next : rematch;
      if (!next || next->winner == finalists->winner) {
        break;
      }
      finalists = {next->winner};
      proof = prove_winner();
    }
    if (proof && m_judge.may_qualify(finalists->winner)) {
      return Result{finalists->winner, *proof, rule() + rematch_text(rematch)};
    }
  }
  return std::nullopt;
}

std::string DeviceTuner::rule() const {
  const std::map<Goal, const char*> best{
      {Goal::turn, m_aim.requests > 0 ? "shortest wait for your requests" : "fastest chat turn"},
      {Goal::decode, "fastest decode"},
      {Goal::prefill, "fastest prefill"},
      {Goal::memory, "least memory"}};
  const bool is_sustained = !m_aim.quick && m_aim.goal != Goal::memory && m_aim.requests == 0;
  return fmt::format("The {} within the budgets{}; among ties, the higher quality and then the less memory.",
                     best.at(m_aim.goal), is_sustained ? ", under sustained load" : "");
}

std::vector<Trial> DeviceTuner::trials() const {
  auto trials = m_lab.trials();
  for (Trial& trial : trials) {
    trial.misses = m_judge.misses(trial);
  }
  return trials;
}

std::vector<std::string> DeviceTuner::notes() const {
  auto notes = m_lab.notes();
  if (m_aim.stand_in && m_lab.has_speeds()) {
    notes.push_back(fmt::format("The first {} of the search timed stock {} as a stand-in, while the files were made.",
                                format_duration(m_stand_in_length), *m_aim.stand_in));
  }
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
