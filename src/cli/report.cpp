#include "report/report.hpp"

#include "cli/commands.hpp"
#include "util/file.hpp"
#include "util/json.hpp"
#include "util/parallel.hpp"
#include "util/progress.hpp"

#include <set>

namespace armdyno::cli {
namespace {

struct ReportArguments {
  std::vector<std::string> runs;
  std::optional<std::string> out;
};

// A run that is named twice, as by its folder and its results.json, is taken once.
std::vector<SavedRun> load_runs(const std::vector<std::string>& paths) {
  std::vector<SavedRun> runs(paths.size());
  Progress progress("Reading runs", static_cast<double>(paths.size()));
  parallel_for(paths.size(), [&](size_t i) {
    runs[i] = load_run(paths[i]);
    progress.advance();
  });
  std::set<fs::path> seen;
  std::vector<SavedRun> distinct;
  for (size_t i = 0; i < paths.size(); ++i) {
    if (seen.insert(fs::canonical(results_file(paths[i]))).second) {
      distinct.push_back(std::move(runs[i]));
    }
  }
  return distinct;
}

Json document(const std::vector<SavedRun>& runs, const fs::path& folder) {
  Json listed = Json::array();
  for (const auto& [run_folder, run] : runs) {
    listed.push_back({{"folder", run_folder.string()},
                      {"model", run.model},
                      {"finished", run.finished},
                      {"recommendation", run.finished ? run.recommendation : std::nullopt}});
  }
  return {
      {"html", (folder / k_page_name).string()}, {"markdown", (folder / k_markdown_name).string()}, {"runs", listed}};
}

ExitCode run_report(const ReportArguments& options) {
  if (options.out == "") {
    throw InputError("--out is empty", "Name a folder, or leave --out out.");
  }
  const auto runs = load_runs(options.runs);
  const fs::path folder = options.out.value_or(runs.size() == 1 ? runs[0].folder.string() : "armdyno-report");
  report::check_report_folder(folder);
  OutputFolder output(folder);
  report::write_reports(runs, output);
  if (json_wanted()) {
    print_json(document(runs, folder));
  } else {
    print_text(runs.size() == 1 ? report::terminal_summary(runs[0]) : report::terminal_overview(runs));
    print_text(
        fmt::format("\nWrote {} and {}\n", (folder / k_page_name).string(), (folder / k_markdown_name).string()));
  }
  return ExitCode::done;
}

} // namespace

void define_report(Command& command) {
  const auto options = std::make_shared<ReportArguments>();
  command.option("RUN", options->runs, "Folders that `armdyno tune` wrote").required();
  command.option("--out", options->out, "Where to write (default: the run's folder; for several, armdyno-report)")
      .value_name("DIR");
  command.action([options] { return run_report(*options); });
}

} // namespace armdyno::cli
