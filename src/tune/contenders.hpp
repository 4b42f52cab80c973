#pragma once

#include "measure/script.hpp"
#include "measure/subject.hpp"
#include "quality/quality.hpp"
#include "tune/tune.hpp"

// Everything here comes from the cache if it can.
namespace armdyno {

// The original, the stock files, the user's and, unless the run is quick, our own for these devices. A model that
// came quantized is its only file.
Subjects make_candidate_files(const SourceModel& model, const std::vector<Device>& devices, const TuneOptions& options,
                              const Workload& workload, const std::optional<Script>& script);

struct Contenders {
  Subjects subjects;
  std::shared_ptr<const Reference> reference; // null for a model that came quantized
  std::optional<Script> script;
};

// Gives each file its quality and its agreement on this machine, or the reason why it has none.
Contenders judge_files(Subjects files, const SourceModel& model, const TuneOptions& options,
                       std::optional<Script> script);

} // namespace armdyno
