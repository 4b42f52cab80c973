#include "tune/search/survey.hpp"

#include "device/builds.hpp"
#include "measure/bench.hpp"

#include <algorithm>

namespace armdyno {
namespace {

constexpr double k_share_of_budget = 0.4;

// Lower is likelier to be fast: the widest instruction set first, and KleidiAI just after its base.
int build_rank(const std::string& name) {
  const Build& build = find_build(name);
  int rank = build.kleidiai ? 3 : 0;
  for (const Build* step = &build; !step->base.empty(); step = &find_build(step->base)) {
    rank -= 2;
  }
  return rank;
}

std::vector<Candidate> plan(const Lab& lab, const Judge& judge, const Aim& aim) {
  Settings settings = default_settings(lab.facts(), aim.ctx);
  if (aim.runtime_is_limited()) {
    settings.cpus = settings.batch_cpus = {};
  }
  std::vector<Candidate> candidates;
  for (const auto& [name, subject] : lab.subjects()) {
    for (const auto& build : lab.facts().builds) {
      const bool is_usable = !aim.runtime_is_limited() || !find_build(build).kleidiai;
      // A full search spends its time on settings, and shows an unfaithful file only for comparison.
      const bool is_wanted = aim.quick || judge.is_faithful(name) || build == widest_build(lab.facts()).name;
      if (is_usable && is_wanted) {
        candidates.push_back({name, build, settings});
      }
    }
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
  leanest.settings.kv_type = "q8_0";
  leanest.settings.ubatch = 64;
  return {candidate, leanest};
}

} // namespace

Survey survey_files_and_builds(Lab& lab, const Judge& judge, const Aim& aim) {
  Survey survey;
  const auto look_at = [&](const Candidate& candidate) {
    lab.run_block({candidate}, [&](auto&) { return lab.short_probe(Part::turn); }, "search");
    survey.tried.push_back(candidate);
    return !judge.fits(candidate) || lab.trial(candidate).status.starts_with("does not fit: free memory");
  };
  lab.cool_down(aim.budget / 10);
  for (const Candidate& candidate : plan(lab, judge, aim)) {
    if (lab.used() > aim.budget * k_share_of_budget && !by_merit(survey.tried, judge).empty()) {
      ++survey.skipped;
      continue;
    }
    bool too_large = look_at(candidate);
    for (const Candidate& lean : leaner(candidate)) {
      if ((too_large || aim.goal == "memory") && judge.may_qualify(lean)) {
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
