#include "cli/commands.hpp"

#include "cli/bench_check.hpp"
#include "device/lease.hpp"
#include "measure/bench.hpp"
#include "measure/comparison.hpp"
#include "measure/device_rig.hpp"
#include "measure/profile.hpp"
#include "report/report.hpp"
#include "util/json.hpp"
#include "util/progress.hpp"
#include "util/units.hpp"

#include <algorithm>

namespace armdyno::cli {
namespace {

struct Arguments {
  std::vector<std::string> files, builds;
  std::optional<std::string> device, check;
  std::optional<int> threads;
  Workload workload;
  std::string budget = "2m", tolerance = "10%";
  bool profile = false;
};

struct Results {
  std::vector<Trial> trials;
  Json comparisons = Json::array();
  std::vector<Profile> profiles;
};

// Names each file as it was given, and returns those names in order.
std::vector<std::string> describe_files(const std::vector<std::string>& files, Subjects& subjects) {
  std::vector<std::string> names;
  for (const std::string& file : files) {
    std::string name = file;
    for (int copy = 2; subjects.contains(name); ++copy) {
      name = fmt::format("{} ({})", file, copy);
    }
    if (!fs::is_regular_file(file)) {
      throw InputError(file + " is not a GGUF file", "Check the path. `armdyno convert` makes a GGUF of a model.");
    }
    subjects[name] = describe_subject(name, "given", prepare_model(file).gguf);
    names.push_back(name);
  }
  return names;
}

std::vector<Candidate> plan(const Arguments& arguments, const std::vector<std::string>& names,
                            const DeviceFacts& facts) {
  Settings settings = default_settings(
      facts, std::max(Settings().ctx, arguments.workload.prompt_tokens + arguments.workload.generate_tokens + 64));
  if (arguments.threads) {
    settings = {.threads = *arguments.threads, .batch_threads = *arguments.threads, .ctx = settings.ctx};
  }
  std::vector<Candidate> candidates;
  for (const std::string& name : names) {
    for (const std::string& build : arguments.builds.empty() ? facts.builds : arguments.builds) {
      const Candidate candidate{name, usable_build(facts, build).name, settings};
      if (std::ranges::count(candidates, candidate) == 0) {
        candidates.push_back(candidate);
      }
    }
  }
  return candidates;
}

Results measure(const Device& device, const Subjects& subjects, const std::vector<Candidate>& candidates,
                const Arguments& arguments, Seconds budget) {
  const DeviceLease lease(device);
  Results results;
  {
    DeviceRig rig(device, subjects);
    Lab lab(rig, device.facts, subjects, arguments.workload, std::random_device()());
    const auto comparisons = compare_candidates(lab, candidates, budget);
    const auto trials = lab.trials();
    if (rig.storage_error() && std::ranges::all_of(candidates, [&](auto& each) { return lab.has_failed(each); })) {
      throw DeviceFull(*rig.storage_error());
    }
    std::ranges::transform(candidates, std::back_inserter(results.trials),
                           [&](auto& each) { return trials[lab.trial_index(each)]; });
    const auto index = [&](auto& each) { return std::ranges::find(candidates, each) - candidates.begin(); };
    const bool one_build = candidates.size() == subjects.size();
    const auto label = [&](auto& each) { return one_build ? each.model : each.model + " on " + each.build; };
    for (const auto& [a, b, turn] : comparisons) {
      Json& comparison = results.comparisons.emplace_back(turn);
      comparison.update({{"a", label(a)}, {"b", label(b)}, {"a_trial", index(a)}, {"b_trial", index(b)}});
    }
    std::ranges::for_each(lab.notes(), note);
  }
  for (size_t i = 0; i < candidates.size() && arguments.profile; ++i) {
    try {
      if (results.trials[i].status == "ok") {
        results.profiles.push_back(
            profile_decode(device, subjects.at(candidates[i].model).path, candidates[i], arguments.workload));
      }
    } catch (const TrialFailure& failure) {
      note(fmt::format("No profile of {} on {}: {}", candidates[i].model, candidates[i].build, failure.what()));
    }
  }
  return results;
}

std::string profile_table(const Profile& profile) {
  std::vector<std::vector<std::string>> rows{{"Operation", "Type", "Path", "Count", "us/token", "Share"}};
  const auto add = [&](const ProfileRow& row) {
    rows.push_back({row.operation, row.type, row.path, row.count > 0 ? std::to_string(row.count) : "",
                    row.time_us ? fmt::format("{:.0f}", *row.time_us) : "-",
                    row.time_us ? fmt::format("{:.1f}%", 100 * *row.time_us / *profile.token_us) : "-"});
  };
  std::ranges::for_each(profile.rows, add);
  add({.operation = "one token", .time_us = profile.token_us});
  return fmt::format("\nDecode of {} on {}\n{}Cache misses per token: {}\n", profile.model, profile.build,
                     terminal_table(rows, "lllrrr"),
                     profile.cache_misses_per_token ? fmt::format("{:.0f}", *profile.cache_misses_per_token)
                                                    : "unknown, as this device offers no counters");
}

void print_results(const DeviceFacts& facts, const Workload& workload, const Results& results) {
  if (json_wanted()) {
    print_json({{"device", facts},
                {"workload", workload},
                {"trials", results.trials},
                {"comparisons", results.comparisons},
                {"profiles", results.profiles}});
    return;
  }
  print_text(fmt::format("{} tokens in, {} out, on {}\n\n{}{}", workload.prompt_tokens, workload.generate_tokens,
                         describe(facts), trials_table(results.trials), results.comparisons.empty() ? "" : "\n"));
  for (const Json& comparison : results.comparisons) {
    print_text(fmt::format("{} against {}: {}\n", comparison["a"].get<std::string>(),
                           comparison["b"].get<std::string>(), describe_change(comparison)));
  }
  for (const Profile& profile : results.profiles) {
    print_text(profile_table(profile));
  }
}

ExitCode run(const Arguments& arguments) {
  if (arguments.check) {
    return check_run(*arguments.check, arguments.device, parse_share(arguments.tolerance, "--tolerance"));
  }
  if (arguments.files.empty()) {
    throw InputError("no file to time was given", "Name one or more GGUF files, or a saved run with --check.");
  }
  if (arguments.workload.prompt_tokens + arguments.workload.generate_tokens == 0) {
    throw InputError("--prompt and --generate are both 0", "Give at least one of them some tokens.");
  }
  const Seconds budget = parse_duration(arguments.budget, "--budget");
  Subjects subjects;
  const auto names = describe_files(arguments.files, subjects);
  const Device device = select_device(arguments.device);
  const Results results = measure(device, subjects, plan(arguments, names, device.facts), arguments, budget);
  print_results(device.facts, arguments.workload, results);
  return std::ranges::any_of(results.trials, [](auto& trial) { return trial.status == "ok"; }) ? ExitCode::done
                                                                                               : ExitCode::finding;
}

} // namespace

void define_bench(Command& command) {
  const auto arguments = std::make_shared<Arguments>();
  const Option files = command.option("GGUF", arguments->files, "The files to time and compare");
  command.option("--device", arguments->device, "A serial, or 'local'").value_name("SERIAL");
  command.option("--build", arguments->builds, "Only this build; may be repeated (default: every usable one)")
      .value_name("NAME");
  command.option("--threads", arguments->threads, "Unpinned threads (default: one on each fast core)").between(1, 512);
  command.option("--prompt", arguments->workload.prompt_tokens, "Tokens to prefill").between(0, 1 << 20);
  command.option("--generate", arguments->workload.generate_tokens, "Tokens to decode after them").between(0, 1 << 20);
  command.option("--budget", arguments->budget, "Stop repeating close comparisons after this long").value_name("TIME");
  command.flag("--profile", arguments->profile, "Show where a decoded token's time goes");
  command.option("--check", arguments->check, "Measure a saved recommendation again; exit 1 on a regression")
      .value_name("RUN")
      .excludes(files);
  command.option("--tolerance", arguments->tolerance, "The slowdown that --check accepts").value_name("SHARE");
  command.action([arguments] { return run(*arguments); });
}

} // namespace armdyno::cli
