#pragma once

#include "measure/script.hpp"
#include "measure/subject.hpp"
#include "protocol/kernel.hpp"
#include "quality/quality.hpp"
#include "tune/tune.hpp"

// Everything here comes from the cache if it can.
namespace armdyno {

// The original, the user's files, and the stock files that need no calibration. A model that came quantized is its only
// file.
Subjects make_plain_files(const SourceModel& model, const TuneOptions& options);

// Stock Q4_K_M with an imatrix, and our own file for the devices of these times.
void add_calibrated_files(Subjects& files, const SourceModel& model, const TuneOptions& options,
                          const PendingKernelTimes& times, const Workload& workload,
                          const std::optional<Script>& script);

struct Contenders {
  Subjects subjects;
  std::shared_ptr<const Reference> reference; // null for a model that came quantized
  std::optional<Script> script;
};

// Gives each file its quality and its agreement on this machine, or the reason why it has none.
Contenders judge_files(Subjects files, const SourceModel& model, const TuneOptions& options,
                       std::optional<Script> script);

} // namespace armdyno
