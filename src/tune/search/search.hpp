#pragma once

#include "tune/search/survey.hpp"

namespace armdyno {

struct Finalists {
  Candidate winner;
  std::vector<Candidate> rivals; // other files or builds that came close, with the winner's settings
  std::vector<Candidate> cooler; // the winner with fewer threads, which heat may favour
};

// Starting from the surveyed candidates, improves one factor at a time: file and build, decode threads and cores,
// prefill threads and cores, attention and KV type, micro-batch, repacking and mapping; then file and build again,
// in case the settings changed their order. Ends by `deadline` in device time. Absent if nothing qualifies.
std::optional<Finalists> search(Lab& lab, Judge& judge, const Aim& aim, const std::vector<Candidate>& surveyed,
                                Seconds deadline);

} // namespace armdyno
