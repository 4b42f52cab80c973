#pragma once

#include "measure/subject.hpp"
#include "tune/tune.hpp"

namespace armdyno {

// The files that take part in a run, scored on this machine.
struct Contenders {
  Subjects subjects;
  std::shared_ptr<const Reference> reference; // null for a model that came quantized, which is its only file
};

// The stock files and, unless the run is quick, our own for these devices. Everything comes from the cache if it can.
Contenders prepare_contenders(const SourceModel& model, const std::vector<Device>& devices, const TuneOptions& options,
                              const Workload& workload);

} // namespace armdyno
