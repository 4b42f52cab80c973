#include "tune/search/survey.hpp"

#include "device/builds.hpp"
#include "measure/bench.hpp"

#include <algorithm>

namespace armdyno {
namespace {

std::vector<Candidate> plan(const Lab& lab, const Judge& judge, const Aim& aim) {
  std::vector<Candidate> candidates;
  for (const auto& [name, subject] : lab.subjects()) {
    // A full search spends its time on settings, and shows an unfaithful file only for comparison.
    const bool is_wanted = (aim.quick && !subject.file.failure) || judge.is_faithful(name);
    std::ranges::copy_if(starting_candidates(lab, aim, name), std::back_inserter(candidates),
                         [&](auto& each) { return is_wanted || each.build == widest_build(lab.facts()).name; });
  }
  std::ranges::sort(candidates, {}, [&](const Candidate& each) {
    const ModelFile& file = lab.subjects().at(each.model).file;
    return std::tuple(build_rank(each.build), !judge.is_faithful(each.model), file.bytes_per_token, each.model);
  });
  return candidates;
}

// Mapped weights that are then repacked are resident twice; after that, the cache and buffers can shrink.
std::vector<Candidate> leaner(Candidate candidate) {
  candidate.settings.mmap = false;
  Candidate leanest = candidate;
  leanest.settings.kv_type = KvType::q8_0;
  leanest.settings.ubatch = 64;
  return {candidate, leanest};
}

} // namespace

int build_rank(const std::string& name) {
  const Build& build = find_build(name);
  int rank = build.kleidiai ? 3 : 0;
  for (const Build* step = &build; !step->base.empty(); step = &find_build(step->base)) {
    rank -= 2;
  }
  return rank;
}

std::vector<Candidate> starting_candidates(const Lab& lab, const Aim& aim, const std::string& file) {
  Settings settings = default_settings(lab.facts(), aim.ctx);
  if (!aim.takes(&Settings::cpus)) {
    settings.cpus = settings.batch_cpus = {};
  }
  std::vector<Candidate> candidates;
  for (const auto& build : lab.facts().builds) {
    if (aim.takes_kleidiai() || !find_build(build).kleidiai) {
      candidates.push_back({file, build, settings});
    }
  }
  std::ranges::stable_sort(candidates, {}, [](const Candidate& each) { return build_rank(each.build); });
  return candidates;
}

Survey survey_files_and_builds(Lab& lab, const Judge& judge, const Aim& aim, Seconds deadline) {
  Survey survey;
  const auto look_at = [&](const Candidate& candidate) {
    lab.run_block({candidate}, [&](auto&) { return lab.short_probe(Part::turn); }, Phase::search);
    survey.tried.push_back(candidate);
    return judge.lacks_memory(candidate);
  };
  lab.cool_down(aim.budget / 10);
  for (Candidate candidate : plan(lab, judge, aim)) {
    if (!aim.quick && lab.has_speeds() && find_build(candidate.build).base.empty() &&
        std::ranges::contains(by_merit(survey.tried, judge), candidate.model, &Candidate::model)) {
      survey.in_reserve.push_back(candidate);
      continue;
    }
    // The user's own file is wanted in every table, however short the time.
    const bool is_owed = lab.subjects().at(candidate.model).file.method == "given" &&
                         !std::ranges::contains(survey.tried, candidate.model, &Candidate::model);
    if (!is_owed && lab.used() > deadline && !by_merit(survey.tried, judge).empty()) {
      ++survey.skipped;
      continue;
    }
    bool too_large = look_at(candidate);
    if (const auto& samples = lab.trial(candidate).samples;
        !samples.empty() && samples.back().discarded == Flaw::misplaced) {
      candidate.settings.cpus = candidate.settings.batch_cpus = {};
      too_large = look_at(candidate);
    }
    for (const Candidate& lean : leaner(candidate)) {
      if ((too_large || aim.goal == Goal::memory) && judge.may_qualify(lean)) {
        too_large = look_at(lean);
      }
    }
  }
  return survey;
}

std::vector<Candidate> by_merit(std::vector<Candidate> candidates, const Judge& judge) {
  std::erase_if(candidates, [&](auto& each) { return !judge.may_qualify(each); });
  std::ranges::stable_sort(candidates, {},
                           [&](auto& each) { return std::pair(-judge.merit(each), build_rank(each.build)); });
  return candidates;
}

} // namespace armdyno
