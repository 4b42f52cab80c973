#include "cli/commands.hpp"

#include "doctor/diagnosis.hpp"
#include "util/json.hpp"
#include "util/progress.hpp"

#include <algorithm>
#include <memory>

namespace armdyno::cli {
namespace {

struct DoctorArguments {
  doctor::Inquiry inquiry;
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

ExitCode run_doctor(const DoctorArguments& options) {
  const auto diagnosis = doctor::diagnose(options.inquiry);
  if (json_wanted()) {
    print_json(diagnosis);
  } else {
    print_text(doctor::render(diagnosis));
  }
  return options.fail_on && fails(diagnosis, *options.fail_on) ? ExitCode::finding : ExitCode::done;
}

} // namespace

void define_doctor(Command& command) {
  const auto options = std::make_shared<DoctorArguments>();
  auto& inquiry = options->inquiry;
  command.option("TARGET", inquiry.targets,
                 "An APK, AAB, AAR, .so, executable, GGUF, package name, or a folder with any");
  command.option("--device", inquiry.device, "A phone's serial, or local").value_name("SERIAL");
  command.option("--prompts", inquiry.prompts, "The app's requests, to find what breaks their reuse with the GGUF")
      .value_name("LOG");
  command.option("--pid", inquiry.pid, "Watch this process for a few seconds").between(1, 1 << 22).value_name("N");
  command.option("--observed", inquiry.observed_tok_s, "The app's decode speed, to compare with ours on the given GGUF")
      .value_name("TOK_S");
  command.flag("--pin-clocks", inquiry.pin_clocks, "Measure with the clocks pinned and free, then restore them");
  command.option("--fail-on", options->fail_on, "Exit with 1 on a finding this severe").one_of({"warning", "error"});
  command.action([options] { return run_doctor(*options); });
}

} // namespace armdyno::cli
