#include "tune/search/variations.hpp"

#include <utility>

namespace armdyno {

std::vector<Candidate> variations(const Candidate& base, const Lab& lab, const Aim& aim,
                                  const std::function<bool(const Knob&)>& chosen) {
  std::vector<Candidate> all{base};
  for (const Knob& knob : knobs()) {
    if (knob.values.empty() || !knob.is_in(aim.runtime) || !chosen(knob)) {
      continue;
    }
    for (Candidate candidate : std::exchange(all, {})) {
      for (const Settings& value : knob.values) {
        knob.copy(value, candidate.settings);
        all.push_back(candidate);
      }
    }
  }
  std::erase_if(all, [&](const Candidate& each) {
    const int ubatch = each.settings.ubatch;
    // Micro-batches that hold the whole prompt run the same graph.
    const bool same_graph =
        ubatch != base.settings.ubatch && ubatch != Settings().ubatch && ubatch >= lab.workload().new_tokens();
    const bool lacks_head =
        each.settings.speculation.kind == Drafter::mtp && !lab.subjects().at(base.model).has_mtp_head;
    return same_graph || lacks_head || !is_valid(each.settings);
  });
  return all;
}

} // namespace armdyno
