#pragma once

#include "tune/search/search.hpp"

namespace armdyno {

struct Rematch {
  Candidate winner;
  bool decided; // if not, the winner is the steadiest of those that could not be told apart
};

// Races again if the proof contradicts the search: the winner was erratic or far slower than expected there, or another
// that qualifies was clearly faster. Absent if it does not.
std::optional<Rematch> race_again_if_contradicted(Lab& lab, Judge& judge, const Aim& aim, const Finalists& finalists);

} // namespace armdyno
