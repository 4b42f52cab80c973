#pragma once

#include "tune/search/survey.hpp"

namespace armdyno {

struct Finalists {
  Candidate winner;
  std::vector<Candidate> rivals; // other files or builds that came close, with the winner's settings
  std::vector<Candidate> cooler; // the winner on cores that draw less power, which heat may favour; likeliest first
  double expected_turns_per_s = 0;
};

// Searches the surveyed files and builds, with every setting and placement, by Thompson sampling from a model of the
// speeds that learns from all the lab's samples. Ends by `deadline` in device time. Absent if nothing qualifies.
std::optional<Finalists> search(Lab& lab, Judge& judge, const Aim& aim, const std::vector<Candidate>& surveyed,
                                Seconds deadline);

} // namespace armdyno
