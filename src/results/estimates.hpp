#pragma once

#include "results/statistics.hpp"
#include "results/workload.hpp"

// From raw samples to figures.
namespace armdyno {

// The speed of that part in one sample: tokens, turns or requests a second. Absent if it was not timed, or was
// discarded.
std::optional<double> speed(const Sample& sample, Part part, const Workload& workload);

// Of the samples that have it.
std::vector<double> speeds(const std::vector<Sample>& samples, Part part, const Workload& workload);

// Over these samples; absent if none has it.
std::optional<LogMean> mean_speed(const std::vector<Sample>& samples, Part part, const Workload& workload);

// How many times as fast `a` is as `b`, over the blocks that they share; so drift between blocks cancels.
std::optional<LogMean> paired_speed_ratio(const std::vector<Sample>& a, const std::vector<Sample>& b, Part part,
                                          const Workload& workload);

std::vector<Sample> in_phase(const std::vector<Sample>& samples, Phase phase);

// The later half of the last sustained run, when the device is as hot as it gets.
std::vector<Sample> heated_samples(const std::vector<Sample>& samples);

// Sets the trial's speeds, intervals and times: from its final samples, else the search's, else sustained ones.
void summarize(Trial& trial, const Workload& workload);

} // namespace armdyno
