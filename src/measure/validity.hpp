#pragma once

#include "device/builds.hpp"
#include "measure/subject.hpp"

// Why a sample or a load does not count.
namespace armdyno {

Flaw disturbance(const PartUsage& usage, int threads);
Flaw misplacement(const std::vector<int>& ran_on_cpus, const Settings& settings);
Flaw impossibility(const Sample& sample, const Subject& subject, const Ceilings& ceilings);

// As in "I8MM" or "SME2". KleidiAI picks its kernels by the CPU, whatever the build's flags say.
std::string kleidiai_kernel(const std::vector<std::string>& load_log);
// Being compiled in proves nothing, and weights in KleidiAI's buffer do. Kernels of a wider instruction set than the
// build's would get the credit for that set.
std::optional<Failure> why_kleidiai_unproven(const Build& build, const std::vector<std::string>& load_log);

} // namespace armdyno
