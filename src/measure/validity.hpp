#pragma once

#include "measure/subject.hpp"

// Why a sample or a load does not count. Each answer is empty if it does.
namespace armdyno {

// What the device did during one timed part.
struct PartUsage {
  int tokens = 0;
  double ms = 0;
  double own_cpu_ms = 0;
  double other_cpu_ms = 0;
  long major_faults = 0;
};
ARMDYNO_DECLARE_JSON(PartUsage);

constexpr std::string_view k_other_load = "other programs took the CPU";

std::string why_disturbed(const PartUsage& usage, int threads);
std::string why_impossible(const Sample& sample, const Subject& subject, const Ceilings& ceilings);
// For a KleidiAI build: being compiled in proves nothing, and weights in its buffer do.
std::string why_kleidiai_unproven(const std::vector<std::string>& load_log);

} // namespace armdyno
