#pragma once

#include "results/output_folder.hpp"
#include "results/run.hpp"

namespace armdyno {

// Writes the ship/ folder of a run that has a recommendation. It holds the files for every runtime, and its
// README gives the steps for the run's own.
void write_ship_folder(const SavedRun& saved, OutputFolder& output);

} // namespace armdyno
