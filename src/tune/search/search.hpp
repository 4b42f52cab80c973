#pragma once

#include "tune/search/survey.hpp"

namespace armdyno {

struct Finalists {
  Candidate winner;
  std::vector<Candidate> rivals; // other files or builds that came close, with the winner's settings
  std::vector<Candidate> cooler; // the winner on cores that draw less power, which heat may favour; likeliest first
  double expected_turns_per_s = 0;
};

// Samples the aim's stand-in on every build, with every setting and placement, for what that tells of other files. It
// never looks at quality, so it asks the same before and after the files are scored.
void search_on_stand_in(Lab& lab, const Aim& aim, Seconds deadline);

// Searches the surveyed files and builds, with every setting and placement. Ends by `deadline` in device time. Absent
// if nothing qualifies.
std::optional<Finalists> search(Lab& lab, Judge& judge, const Aim& aim, const std::vector<Candidate>& surveyed,
                                Seconds deadline);

} // namespace armdyno
