#include "tune/emulator_plan.hpp"

#include "tune/search/survey.hpp"

namespace armdyno {

double emulator_merit(const Lab& lab, const Candidate& candidate) {
  return 1 / static_cast<double>(lab.subjects().at(candidate.model).file.bytes_per_token + 1);
}

std::optional<Candidate> pick_on_emulator(Lab& lab, Judge& judge, std::vector<Candidate> surveyed) {
  std::ranges::stable_sort(surveyed, {},
                           [&](auto& each) { return std::pair(-emulator_merit(lab, each), build_rank(each.build)); });
  const auto found =
      std::ranges::find_if(surveyed, [&](auto& each) { return judge.may_qualify(each) && judge.qualifies(each); });
  return found == surveyed.end() ? std::nullopt : std::optional(*found);
}

} // namespace armdyno
