#include "report/report.hpp"
#include "report/view.hpp"
#include "util/error.hpp"
#include "util/file.hpp"

#include <fstream>

// Whatever loads as a run must also report.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) { // NOLINT(readability-identifier-naming)
  using namespace armdyno;
  static const TemporaryDirectory folder;
  std::ofstream(folder.path() / "results.json")
      .write(reinterpret_cast<const char*>(data), static_cast<std::streamsize>(size));
  std::vector<SavedRun> runs;
  try {
    runs.push_back(load_run(folder.path()));
  } catch (const Error&) {
    return 0;
  }
  const auto view = report::view_report(runs, folder.path());
  report::to_html(view);
  report::to_markdown(view);
  report::terminal_summary(runs[0]);
  report::trials_table(runs[0].run.trials);
  return 0;
}
