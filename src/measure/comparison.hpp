#pragma once

#include "measure/lab.hpp"

namespace armdyno {

// How `a` compares with `b` on the time of a turn or a request.
struct Comparison {
  Candidate a;
  Candidate b;
  Ratio turn;
};

// Times whole turns, or these requests, in randomized blocks, and compares each pair that worked and differs only in
// file or only in build. A pair runs until its verdict is settled or the time is up. An emulated device runs each
// candidate once and compares nothing.
std::vector<Comparison> compare_candidates(Lab& lab, const std::vector<Candidate>& candidates, Seconds limit,
                                           const std::optional<Stretch>& requests);

} // namespace armdyno
