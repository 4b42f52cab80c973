#pragma once

#include "tune/search/judge.hpp"

// An emulator's timings are not speeds. After the survey has shown what runs, a rule picks, and only quality and
// memory are checked.
namespace armdyno {

constexpr const char* k_emulator_rule =
    "An emulator's timings are not speeds, so the pick is the file that reads the fewest bytes per token within the "
    "budgets, on the widest instruction set that ran it, with one thread for each fast core.";

// Larger is better.
double emulator_merit(const Lab& lab, const Candidate& candidate);

std::optional<Candidate> pick_on_emulator(Lab& lab, Judge& judge, std::vector<Candidate> surveyed);

} // namespace armdyno
