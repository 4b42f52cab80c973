#pragma once

#include "tune/search/search.hpp"

namespace armdyno {

struct Proof {
  std::vector<Share> shares;
  std::vector<Gain> gains;
  std::vector<Candidate> tied; // the rivals that could still not be told from the winner
};

// Measures the winner afresh, since the samples that chose it flatter it. Beside it go its rivals, and candidates
// that differ in one factor each, which give that factor's share. Aims to end by `deadline` in device time.
Proof prove(Lab& lab, const Aim& aim, const Finalists& finalists, Seconds deadline);

} // namespace armdyno
