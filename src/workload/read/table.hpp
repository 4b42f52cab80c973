#pragma once

#include "workload/read/records.hpp"

#include <span>

namespace armdyno {

// Whether a line is a table's header, with a column of prompts and one of answers.
bool is_table_header(std::string_view line);

// Reads CSV, separated by commas, semicolons or tabs. Each row is a record whose keys are the header's.
void read_table(std::span<const std::string_view> lines, const LogPlace& file, RecordReader& reader);

} // namespace armdyno
