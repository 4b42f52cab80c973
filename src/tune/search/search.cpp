#include "tune/search/search.hpp"

#include "measure/placement.hpp"
#include "tune/search/variations.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace armdyno {
namespace {

// One noisy sample with unsuitable settings can put the best file this far behind.
constexpr double k_survey_reach = 1.8;
// How much other settings might change the order of two files or builds, and heat that of two thread counts.
const double k_settings_reach = std::log(1.2);
constexpr size_t k_most_rivals = 2;

class Search {
public:
  Search(Lab& lab, Judge& judge, const Aim& aim, Seconds deadline)
      : m_lab(lab), m_judge(judge), m_aim(aim), m_deadline(deadline) {}

  std::optional<Finalists> run(const std::vector<Candidate>& surveyed) {
    if (!choose_first(surveyed)) {
      return std::nullopt;
    }
    choose_placements(m_aim.quick ? 0.6 : 0.4, placements(m_lab.facts()), placements(m_lab.facts()));
    if (!m_aim.quick) {
      choose_attention();
      choose_micro_batch();
      choose_loading();
    }
    const Candidate before = m_best;
    choose_file_and_build(m_aim.quick ? 1 : 0.5);
    if (!m_aim.quick && (m_best.model != before.model || m_best.build != before.build ||
                         m_best.settings.flash_attention != Settings().flash_attention)) {
      choose_placements(1, std::exchange(m_close_decode, {}), std::exchange(m_close_prefill, {}));
    }
    return Finalists{m_best, rivals(), cooler()};
  }

private:
  // The part of a turn's time that goes to decode, or all or none of it for those goals.
  double decode_weight() const {
    const auto& samples = m_lab.trial(m_best).samples;
    const auto decode = mean_speed(samples, Part::decode, m_lab.workload());
    const auto turn = mean_speed(samples, Part::turn, m_lab.workload());
    const double weight = decode && turn ? m_lab.workload().generate_tokens / decode->value() * turn->value() : 0.5;
    if (m_aim.part() != Part::turn) {
      return m_aim.part() == Part::decode ? 0.9 : 0.1;
    }
    return std::clamp(weight, 0.1, 0.9);
  }

  // `share` is of the time that is left. A part that is a small share of the goal needs less precision.
  RaceRules rules(Part part, double share, double weight = 1) const {
    return {.part = part,
            .probe = m_lab.short_probe(part),
            .allowance = (m_deadline - m_lab.used()) * share,
            .most_blocks = m_aim.quick ? 6 : 400,
            .tolerance = RaceRules().tolerance / weight};
  }

  // Makes the best of these and the incumbent the new incumbent. Out of time, the incumbent stays.
  std::vector<Standing> improve(std::vector<Candidate> challengers, const RaceRules& rules) {
    if (m_lab.used() >= m_deadline) {
      return {};
    }
    challengers.push_back(m_best);
    auto standings = m_judge.choose(challengers, rules);
    if (!standings.empty()) {
      m_best = standings[0].candidate;
    }
    return standings;
  }

  bool choose_first(const std::vector<Candidate>& surveyed) {
    for (auto left = by_merit(surveyed, m_judge); !left.empty(); left = by_merit(left, m_judge)) {
      const double best = m_judge.merit(left[0]);
      const bool can_race = m_lab.used() < m_deadline;
      const auto beyond = std::find_if(left.begin() + 1, left.end(), [&](auto& each) {
        return !can_race || m_judge.merit(each) * k_survey_reach < best;
      });
      RaceRules coarse = rules(m_aim.part(), 0.12);
      coarse.most_blocks = std::min(coarse.most_blocks, 8); // close ones meet again with better settings
      m_engines = m_judge.choose({left.begin(), beyond}, coarse);
      if (!m_engines.empty()) {
        m_best = m_engines[0].candidate;
        return true;
      }
      left.erase(left.begin(), beyond);
    }
    return false;
  }

  // Returns the placements that were not left far behind, fastest first.
  std::vector<Placement> choose_placement(const std::vector<Placement>& options, const RaceRules& rules,
                                          const std::function<Settings(const Placement&)>& settings_with) {
    std::vector<Candidate> challengers;
    std::map<Candidate, Placement> placement_of;
    for (const Placement& option : options) {
      challengers.push_back({m_best.model, m_best.build, settings_with(option)});
      placement_of[challengers.back()] = option;
    }
    std::vector<Placement> close;
    for (const auto& [candidate, ratio] : improve(challengers, rules)) {
      if (ratio.mean > -k_settings_reach && placement_of.contains(candidate)) {
        close.push_back(placement_of[candidate]);
      }
    }
    return close;
  }

  Placement decode_placement() const { return unless_everywhere(m_best.settings.threads, m_best.settings.cpus); }
  Placement prefill_placement() const {
    return unless_everywhere(m_best.settings.batch_threads, m_best.settings.batch_cpus);
  }
  Placement unless_everywhere(int threads, const std::vector<int>& cpus) const {
    return {threads, cpus == m_lab.facts().usable_cpus ? std::vector<int>() : cpus};
  }
  Settings with(const Placement& decode, const Placement& prefill) const {
    return placed(m_best.settings, decode, m_aim.takes(&Settings::batch_threads) ? prefill : decode, m_lab.facts());
  }

  void choose_placements(double share, std::vector<Placement> for_decode, const std::vector<Placement>& for_prefill) {
    const auto decoding_on = [&](const Placement& each) { return with(each, prefill_placement()); };
    if (!m_aim.takes(&Settings::cpus)) {
      std::ranges::for_each(for_decode, [](Placement& each) { each.cpus.clear(); });
      m_close_decode = choose_placement(for_decode, rules(m_aim.part(), share), decoding_on);
      return;
    }
    const double weight = decode_weight();
    const double decode_share = share * weight;
    m_close_decode = choose_placement(for_decode, rules(Part::decode, decode_share, weight), decoding_on);
    m_close_prefill =
        choose_placement(for_prefill, rules(Part::prefill, (share - decode_share) / (1 - decode_share), 1 - weight),
                         [&](const Placement& each) { return with(decode_placement(), each); });
  }

  std::vector<Candidate> varied(Invalidates level, Part part) const {
    return variations(m_best, m_lab, m_aim,
                      [&](const Knob& knob) { return knob.invalidates == level && knob.part == part; });
  }

  void choose_attention() {
    RaceRules with_whole_prompt = rules(m_aim.part(), 0.3);
    // Attention's part of prefill grows with the prompt, so a short one would understate it.
    lengthen(with_whole_prompt.probe);
    improve(varied(Invalidates::context, Part::turn), with_whole_prompt);
  }

  void lengthen(Probe& probe) const {
    if (probe.prompt_tokens > 0) {
      probe.prefill_limit_s *= static_cast<double>(m_lab.workload().new_tokens()) / probe.prompt_tokens;
      probe.prompt_tokens = m_lab.workload().new_tokens();
    }
  }

  void choose_micro_batch() {
    RaceRules whole_prompt = rules(Part::prefill, 0.25, 1 - decode_weight());
    lengthen(whole_prompt.probe);
    improve(varied(Invalidates::context, Part::prefill), whole_prompt);
  }

  void choose_loading() {
    RaceRules brief = rules(m_aim.part(), 0.15);
    brief.most_blocks = 10; // each sample costs a load, and mapping seldom changes speed
    improve(varied(Invalidates::model, Part::turn), brief);
  }

  void choose_file_and_build(double share) {
    std::vector<Candidate> challengers;
    for (const auto& [engine, ratio] : m_engines) {
      const double noise = 2 * std::max(ratio.error, 0.02);
      if (ratio.mean + noise > -k_settings_reach / 2) {
        challengers.push_back({engine.model, engine.build, m_best.settings});
      }
    }
    m_engines = improve(challengers, rules(m_aim.part(), share));
  }

  std::vector<Candidate> rivals() const {
    std::vector<Candidate> close;
    for (const auto& [engine, ratio] : m_engines) {
      const Candidate rival{engine.model, engine.build, m_best.settings};
      if (rival != m_best && close.size() < k_most_rivals && judge(ratio).verdict == Verdict::tie &&
          ratio.mean > -k_settings_reach / 2 && m_judge.may_qualify(rival)) {
        close.push_back(rival);
      }
    }
    return close;
  }

  // Likeliest first. Decode is bound by memory, so it gives up little speed with fewer or slower cores.
  std::vector<Candidate> cooler() const {
    std::vector<Candidate> found;
    const auto add = [&](const Placement& decode, const Placement& prefill) {
      const Candidate candidate{m_best.model, m_best.build, with(decode, prefill)};
      if (candidate != m_best && std::ranges::count(found, candidate) == 0) {
        found.push_back(candidate);
      }
    };
    const auto fewer = [](std::vector<Placement> close, const Placement& now) {
      std::erase_if(close, [&](auto& each) { return each.threads >= now.threads; });
      return close;
    };
    const auto decodes = fewer(m_close_decode, decode_placement());
    for (const Placement& decode : decodes) {
      add(decode, prefill_placement());
    }
    if (const auto prefills = fewer(m_close_prefill, prefill_placement()); !prefills.empty()) {
      add(decodes.empty() ? decode_placement() : decodes[0], prefills[0]);
    }
    return found;
  }

  Lab& m_lab;
  Judge& m_judge;
  const Aim& m_aim;
  Seconds m_deadline;
  Candidate m_best;
  std::vector<Standing> m_engines; // files and builds, as last raced
  std::vector<Placement> m_close_decode, m_close_prefill;
};

} // namespace

std::optional<Finalists> search(Lab& lab, Judge& judge, const Aim& aim, const std::vector<Candidate>& surveyed,
                                Seconds deadline) {
  return Search(lab, judge, aim, deadline).run(surveyed);
}

} // namespace armdyno
