#include "report/report.hpp"

#include "report/view.hpp"
#include "util/error.hpp"
#include "util/file.hpp"

namespace armdyno::report {

void check_report_folder(const fs::path& folder) {
  constexpr size_t signed_within = 100;
  for (const fs::path& path : {folder / k_page_name, folder / k_markdown_name}) {
    if (fs::exists(path) && !(fs::is_regular_file(path) && fs::is_empty(path)) &&
        !MappedFile(path).bytes().substr(0, signed_within).contains(k_signature)) {
      throw InputError(fmt::format("{} is not a report of armdyno's, and would be overwritten", path.string()),
                       "Move it away, or choose another folder with --out.");
    }
  }
}

void write_reports(const std::vector<SavedRun>& runs, OutputFolder& folder) {
  const auto view = view_report(runs, folder.path());
  folder.write(k_markdown_name, to_markdown(view));
  folder.write(k_page_name, to_html(view));
}

} // namespace armdyno::report
