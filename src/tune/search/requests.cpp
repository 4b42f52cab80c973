#include "tune/search/requests.hpp"

#include "tune/search/variations.hpp"

#include <algorithm>
#include <ranges>
#include <set>

namespace armdyno {
namespace {

// A cold request, and enough after it for an interval.
constexpr int k_least_requests = 4;
constexpr int k_most_rounds = 3;
constexpr int k_most_proofs_of_drafts = 6;
// The challengers and incumbents of all rounds together, about.
constexpr int k_usual_replays = 16;
// If the likeliest draft is this much slower than none, the answers do not repeat their prompts.
constexpr double k_hopeless_drafts = 0.95;

constexpr Seconds k_server_start{0.5};

// What a replay costs, by the random tokens' speeds.
struct ReplayCost {
  ReplayCost(const Lab& lab, const Candidate& candidate) {
    // Settings that only requests have tried have no such speeds, so any of the file's on this build will do.
    const auto all = lab.trials();
    const Trial& trial = *std::ranges::max_element(all, {}, [&](const Trial& each) {
      return std::tuple(each.model == candidate.model, each.build == candidate.build, each.decode_tok_s);
    });
    request = Seconds(trial.turn_s.value_or(1));
    const double prefix_s = trial.prefill_tok_s ? lab.workload().reused_tokens / *trial.prefill_tok_s : 0;
    start = k_server_start + Seconds(trial.load_ms.value_or(0) / 1e3 + prefix_s);
  }

  Seconds of(int requests) const { return start + requests * request; }
  int requests_within(Seconds time, int most) const {
    return std::min(static_cast<int>(std::clamp<double>((time - start) / request, k_least_requests, 1e6)), most);
  }

  Seconds start;
  Seconds request;
};

bool speculates(const Candidate& candidate) {
  return candidate.settings.speculation.kind != Drafter::none;
}

class RequestRace {
public:
  RequestRace(Lab& lab, Judge& judge, const Aim& aim, const Finalists& finalists, Seconds deadline)
      : m_lab(lab), m_judge(judge), m_aim(aim), m_finalists(finalists), m_deadline(deadline), m_best(finalists.winner) {
    // A very short log has too few to keep apart.
    const int available = std::max(aim.requests - aim.judging_requests, std::min(aim.requests, k_least_requests));
    const ReplayCost cost(lab, m_best);
    m_stretch.count = cost.requests_within((deadline - lab.used()) / k_usual_replays, available);
    m_replay_time = cost.of(m_stretch.count);
  }

  Candidate run() {
    run_round(openers(), 1); // speculation can halve the wait, which is worth overrunning a small budget for
    for (int round = 1; round < k_most_rounds && !m_aim.quick; ++round) {
      run_round(neighbours(), 0);
    }
    return m_best;
  }

  // The best that speculation did against the best without it, in the first round.
  const std::optional<LogMean>& speculation_ratio() const { return m_speculation_ratio; }

private:
  // Flash attention is slow for the small batches that drafts make, so each is tried with the other on and off.
  std::vector<Candidate> openers() const {
    auto drafts = variations(m_best, m_lab, m_aim, [](const Knob& knob) { return knob.part == Part::request; });
    drafts.resize(std::min<size_t>(drafts.size(), m_lab.subjects().at(m_best.model).has_mtp_head ? 3 : 2));
    std::vector<Candidate> all;
    for (const Candidate& draft : drafts) {
      all.append_range(variations(draft, m_lab, m_aim, [](const Knob& knob) {
        return knob.invalidates == Invalidates::context && knob.part == Part::turn &&
               knob.arithmetic == Arithmetic::same;
      }));
    }
    std::ranges::stable_partition(all, [](auto& each) { return speculates(each) && !each.settings.flash_attention; });
    return all;
  }

  // The incumbent with one thing changed, the likeliest first.
  std::vector<Candidate> neighbours() const {
    std::vector<Candidate> all;
    const bool drafts_may_pay = m_speculation_ratio && m_speculation_ratio->value() > k_hopeless_drafts;
    for (auto knob = knobs().rbegin(); knob != knobs().rend(); ++knob) {
      if (knob->invalidates == Invalidates::context || (knob->part == Part::request && drafts_may_pay)) {
        all.append_range(variations(m_best, m_lab, m_aim, [&](const Knob& each) { return &each == &*knob; }));
      }
    }
    // Short prompts and drafts run on the prefill threads, yet are as bound by memory as decode is.
    Settings& alike = all.emplace_back(m_best).settings;
    alike.batch_threads = alike.threads;
    alike.batch_cpus = alike.cpus;
    for (const Candidate& rival : m_finalists.rivals) {
      all.push_back({rival.model, rival.build, m_best.settings});
    }
    return all;
  }

  void run_round(std::vector<Candidate> challengers, int fewest) {
    m_raced.insert(m_best);
    std::erase_if(challengers, [&](auto& each) { return !m_judge.may_qualify(each) || m_raced.contains(each); });
    const double affordable = (m_deadline - m_lab.used()) / m_replay_time - 1;
    challengers.resize(std::min(static_cast<size_t>(std::max<double>(affordable, fewest)), challengers.size()));
    if (challengers.empty()) {
      return;
    }
    m_raced.insert(challengers.begin(), challengers.end());
    challengers.push_back(m_best);
    const auto standings = m_judge.choose(
        challengers,
        {.part = Part::request, .stretch = m_stretch, .allowance = (m_deadline - m_lab.used()) / 2, .most_blocks = 2});
    if (standings.empty()) {
      return;
    }
    m_best = standings[0].candidate;
    const auto with = std::ranges::find_if(standings, speculates, &Standing::candidate);
    const auto without = std::ranges::find_if_not(standings, speculates, &Standing::candidate);
    if (!m_speculation_ratio && with != standings.end() && without != standings.end()) {
      m_speculation_ratio = log_quotient(with->against_leader, without->against_leader);
    }
  }

  Lab& m_lab;
  Judge& m_judge;
  const Aim& m_aim;
  const Finalists& m_finalists;
  Seconds m_deadline;
  Candidate m_best;
  Stretch m_stretch;
  Seconds m_replay_time;
  std::set<Candidate> m_raced;
  std::optional<LogMean> m_speculation_ratio;
};

// The user's own files, the stock favourite, and the fastest other file that qualifies; each on its best build.
std::vector<Candidate> files_to_show(const Lab& lab, const Judge& judge, const Candidate& winner,
                                     std::vector<Candidate> surveyed) {
  std::erase_if(surveyed, [&](auto& each) { return each.model == winner.model || lab.has_failed(each); });
  std::ranges::stable_sort(surveyed, std::greater(), [&](auto& each) { return judge.merit(each); });
  const auto runner_up = std::ranges::find_if(surveyed, [&](auto& each) { return judge.may_qualify(each); });
  std::vector<Candidate> shown;
  for (auto each = surveyed.begin(); each != surveyed.end(); ++each) {
    const bool is_wanted =
        each == runner_up || each->model == k_stock_favourite || lab.subjects().at(each->model).file.method == "given";
    if (is_wanted && !std::ranges::contains(shown, each->model, &Candidate::model)) {
      shown.push_back({each->model, each->build, winner.settings});
    }
  }
  return shown;
}

} // namespace

Finalists race_on_requests(Lab& lab, Judge& judge, const Aim& aim, Finalists finalists, Seconds deadline,
                           std::vector<Gain>& gains) {
  if (aim.goal != Goal::turn || aim.requests < 2) {
    return finalists;
  }
  RequestRace race(lab, judge, aim, finalists, deadline);
  const Candidate winner = race.run();
  if (!speculates(winner) && race.speculation_ratio()) {
    gains.push_back({k_speculation_factor, armdyno::judge(*race.speculation_ratio())});
  }
  return winner == finalists.winner ? finalists : Finalists{winner};
}

Candidate prove_on_requests(Lab& lab, const Judge& judge, const Aim& aim, Candidate winner,
                            const Settings& before_drafts, const std::vector<Candidate>& surveyed, Seconds deadline,
                            std::vector<Gain>& gains) {
  // The request before those that judge is the cold one.
  const int first = std::max(aim.requests - aim.judging_requests - 1, 0);
  const ReplayCost cost(lab, winner);
  const auto stretch_from = [&](int start, Seconds time) {
    return Stretch{start, cost.requests_within(time, aim.requests - start)};
  };
  const auto lead_over = [&](const Candidate& other) {
    return paired_speed_ratio(in_phase(lab.trial(winner).samples, Phase::final),
                              in_phase(lab.trial(other).samples, Phase::final), Part::request, lab.workload());
  };
  const auto add_gain = [&](const std::string& factor, const Candidate& other) {
    if (const auto lead = lead_over(other)) {
      gains.push_back({factor, armdyno::judge(*lead)});
    }
  };

  if (speculates(winner)) {
    Candidate plain = winner;
    plain.settings.speculation = {};
    plain.settings.flash_attention |= before_drafts.flash_attention;
    const Seconds each = (deadline - lab.used()) / 6;
    LogMean lead;
    // Drafts gain unevenly from request to request, and a large gain is worth more time than the budget has.
    for (int count = 0, start = first; count < k_most_proofs_of_drafts && start + 1 < aim.requests; ++count) {
      const Stretch stretch = stretch_from(start, each);
      lab.replay_block({winner, plain}, stretch, Phase::final);
      start += stretch.count - 1; // the next server's cold request
      lead = lead_over(plain).value_or(LogMean());
      if (lead.value() < k_large_lead || armdyno::judge(lead).verdict == Verdict::faster) {
        break;
      }
    }
    add_gain(k_speculation_factor, plain);
    if (armdyno::judge(lead).verdict != Verdict::faster) {
      winner = plain;
    }
  }
  std::map<Candidate, std::string> others;
  for (const Candidate& other : files_to_show(lab, judge, winner, surveyed)) {
    others[other] = "this file against " + other.model;
  }
  if (const Candidate untuned = with_default_settings(winner); untuned != winner) {
    others[untuned] = "attention and other settings";
  }
  std::vector<Candidate> all{winner};
  all.append_range(std::views::keys(others));
  lab.replay_block(all, stretch_from(first, (deadline - lab.used()) / all.size()), Phase::final);
  for (const auto& [other, factor] : others) {
    add_gain(factor, other);
  }
  return winner;
}

} // namespace armdyno
