#include "doctor/checks/process.hpp"
#include "util/text.hpp"

// The input is a device's replies, parted by form feeds.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) { // NOLINT(readability-identifier-naming)
  using namespace armdyno;
  using namespace armdyno::doctor;
  const std::string_view bytes(reinterpret_cast<const char*>(data), size);
  std::vector<ProcessSnapshot> snapshots;
  for (const auto reply : split(bytes, '\f')) {
    if (const auto snapshot = parse_snapshot(parse_probe(reply), 1)) {
      snapshots.push_back(*snapshot);
    }
  }
  const auto start = bytes.substr(0, 4096);
  const auto files = parse_process_files(start, start, start);
  if (!snapshots.empty()) {
    judge_process(snapshots, files, {.clusters = {{.cpus = {0, 1}}}});
  }
  return 0;
}
