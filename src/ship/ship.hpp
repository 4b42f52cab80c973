#pragma once

#include "measure/run.hpp"

namespace armdyno {

// Writes the ship/ folder of a run that has a recommendation, for the run's runtime.
void write_ship_folder(const SavedRun& saved);

} // namespace armdyno
