#pragma once

#include "results/output_folder.hpp"
#include "results/run.hpp"

namespace armdyno::report {

// What `tune` prints at its end.
std::string terminal_summary(const SavedRun& saved);

// One line for each model and device.
std::string terminal_overview(const std::vector<SavedRun>& runs);

// As in "256 tokens in and 128 out".
std::string workload_text(const Workload& workload);

// What `bench` prints: one line for each trial, in the order given.
std::string trials_table(const std::vector<Trial>& trials);

// Rows in aligned columns; a heading is simply the first row. `alignment` has an 'l' or an 'r' for each column,
// and columns past its end are aligned left.
std::string terminal_table(const std::vector<std::vector<std::string>>& rows, std::string_view alignment = {});

// Throws InputError if `folder` holds a report.md or an index.html that armdyno did not write.
void check_report_folder(const std::filesystem::path& folder);

// Writes report.md and index.html for these runs into `folder`.
void write_reports(const std::vector<SavedRun>& runs, OutputFolder& folder);

} // namespace armdyno::report
