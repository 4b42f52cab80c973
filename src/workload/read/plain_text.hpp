#pragma once

#include "workload/read/records.hpp"

#include <span>

namespace armdyno {

// Lines of "---" divide the prompts. Without any, each line is one, unless the text seems to be in paragraphs, which
// is an InputError. Returns a warning if blank lines leave that in doubt.
std::optional<std::string> read_plain_text(std::span<const std::string_view> lines, const LogPlace& file,
                                           RecordReader& reader);

} // namespace armdyno
