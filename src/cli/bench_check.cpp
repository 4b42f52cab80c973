#include "cli/bench_check.hpp"

#include "cli/command.hpp"
#include "report/report.hpp"
#include "tune/check.hpp"
#include "util/json.hpp"

namespace armdyno::cli {

std::string describe_change(const Ratio& ratio) {
  const bool slower = ratio.verdict == Verdict::slower;
  const auto range = ratio.interval
                         ? fmt::format(" ({:.2f} to {:.2f})", slower ? 1 / ratio.interval->high : ratio.interval->low,
                                       slower ? 1 / ratio.interval->low : ratio.interval->high)
                         : "";
  if (ratio.verdict == Verdict::tie) {
    return "tie" + range;
  }
  return fmt::format("{:.2f}x {}{}", slower ? 1 / ratio.value : ratio.value, slower ? "slower" : "faster", range);
}

ExitCode check_run(const std::string& run, const std::optional<std::string>& device, double tolerance) {
  const SavedRun saved = load_run(run);
  std::vector<std::string> serials;
  for (const DevicePick& pick : recommendation_of(saved).devices) {
    serials.push_back(pick.serial);
  }
  Json document{{"trials", Json::array()}, {"comparisons", Json::array()}, {"regressed", false}};
  for (const Device& each : select_devices(device ? std::vector{*device} : serials)) {
    const Recheck result = recheck(saved, each, tolerance);
    document["trials"].push_back(result.trial);
    document["regressed"] = document["regressed"] == true || result.regressed;
    std::string outcome = result.trial.failure ? result.trial.status() : "it runs; there are no speeds to compare";
    if (result.turn && result.prefill && result.decode) {
      Json& comparison = document["comparisons"].emplace_back(*result.turn);
      comparison.update({{"a", "now"},
                         {"b", "saved"},
                         {"device", each.facts.serial},
                         {"prefill", result.prefill},
                         {"decode", result.decode}});
      outcome = fmt::format("prefill {}, decode {}", describe_change(*result.prefill), describe_change(*result.decode));
    }
    if (!json_wanted()) {
      print_text(fmt::format("{}\n{} on {}: {}\n", report::trials_table({result.trial}),
                             result.regressed ? "Regression" : "No regression", each.facts.name, outcome));
    }
  }
  if (json_wanted()) {
    print_json(document);
  }
  return document["regressed"] == true ? ExitCode::finding : ExitCode::done;
}

} // namespace armdyno::cli
