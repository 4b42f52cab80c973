#pragma once

#include "device/facts/facts.hpp"
#include "device/transport/transport.hpp"

// A survey is the raw text from which a device's facts are worked out: files by their path, and the output of a
// few commands under /commands. A recording is a survey saved as a folder.
namespace armdyno {

// One round trip, which also puts back what a dead run left changed in `work_dir`.
DeviceFiles take_survey(Transport& transport, const std::string& work_dir);

// Only /proc/cpuinfo is needed. Leaves the serial empty.
DeviceFacts parse_facts(const DeviceFiles& survey);

// Writes a survey, without serial numbers or anything else that parse_facts does not read, to a new or empty folder.
void record_survey(const DeviceFiles& survey, const fs::path& folder);
// Throws InputError if the folder is not a recording.
DeviceFacts replay_survey(const fs::path& folder);

} // namespace armdyno
