#include "cli/commands.hpp"

#include "doctor/diagnosis.hpp"
#include "util/json.hpp"
#include "util/progress.hpp"

#include <algorithm>
#include <memory>

namespace armdyno::cli {
namespace {

struct Options {
  doctor::Request request;
  std::optional<std::string> fail_on;
};

bool fails(const doctor::Diagnosis& diagnosis, const std::string& level) {
  if (level == "error") {
    return diagnosis.reaches(doctor::Severity::error);
  }
  // The strict gate does not pass what it could not read.
  const auto unread = std::ranges::find_if(diagnosis.checks, [](const doctor::Check& check) {
    return check.id == "optimization" && check.outcome == doctor::Outcome::unknown;
  });
  if (unread != diagnosis.checks.end()) {
    note(fmt::format("Failing, as the kernels of {} could not be checked", unread->subject));
  }
  return unread != diagnosis.checks.end() || diagnosis.reaches(doctor::Severity::warning);
}

ExitCode run_doctor(const Options& options) {
  const auto diagnosis = doctor::diagnose(options.request);
  if (json_wanted()) {
    print_json(diagnosis);
  } else {
    print_text(doctor::render(diagnosis));
  }
  return options.fail_on && fails(diagnosis, *options.fail_on) ? ExitCode::finding : ExitCode::done;
}

} // namespace

void define_doctor(Command& command) {
  const auto options = std::make_shared<Options>();
  auto& request = options->request;
  command.option("TARGET", request.targets, "An APK, AAB, AAR, .so, executable, build folder, GGUF or package name");
  command.option("--device", request.device, "A phone's serial, or local").value_name("SERIAL");
  command.option("--pid", request.pid, "Watch this process for a few seconds").between(1, 1 << 22).value_name("N");
  command.option("--observed", request.observed_tok_s, "The app's decode speed, to compare with ours on the given GGUF")
      .value_name("TOK_S");
  command.flag("--pin-clocks", request.pin_clocks, "Measure with the clocks pinned and free, then restore them");
  command.option("--fail-on", options->fail_on, "Exit with 1 on a finding this severe").one_of({"warning", "error"});
  command.action([options] { return run_doctor(*options); });
}

} // namespace armdyno::cli
