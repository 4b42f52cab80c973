#pragma once

#include "tune/search/judge.hpp"

namespace armdyno {

struct Survey {
  std::vector<Candidate> tried;
  std::vector<Candidate> in_reserve; // on the plain build, which is slow to time and wins only if all else fails
  int skipped = 0;                   // for want of time
};

// The file on each build that the runtime takes, with the starting settings; the likeliest first.
std::vector<Candidate> starting_candidates(const Lab& lab, const Aim& aim, const std::string& file);

// One short look at each file on each build with the starting settings, likely winners first, and at leaner
// settings for those that need too much memory.
Survey survey_files_and_builds(Lab& lab, const Judge& judge, const Aim& aim, Seconds deadline);

// Those that may qualify, best first.
std::vector<Candidate> by_merit(std::vector<Candidate> candidates, const Judge& judge);

// Lower is likelier to be fast: the widest instruction set first, and KleidiAI just after its base.
int build_rank(const std::string& name);

} // namespace armdyno
