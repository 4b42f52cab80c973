#pragma once

#include "measure/run.hpp"

namespace armdyno {

// What `tune` prints at its end.
std::string terminal_summary(const SavedRun& saved);

// Writes report.md and index.html for these runs into `folder`.
void write_reports(const std::vector<SavedRun>& runs, const std::filesystem::path& folder);

} // namespace armdyno
