#include "cli/commands.hpp"

#include "cli/bench_check.hpp"
#include "device/lease.hpp"
#include "measure/bench.hpp"
#include "measure/comparison.hpp"
#include "measure/device_rig.hpp"
#include "measure/profile.hpp"
#include "measure/replay.hpp"
#include "report/report.hpp"
#include "util/json.hpp"
#include "util/progress.hpp"
#include "util/text.hpp"
#include "util/units.hpp"
#include "workload/prompts.hpp"

#include <algorithm>

namespace armdyno::cli {
namespace {

struct BenchArguments {
  std::vector<std::string> files, builds;
  std::optional<std::string> device, check, prompts;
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
    if (!fs::is_regular_file(file)) {
      // A URL may hold a password.
      throw InputError((file.contains("://") ? "a URL" : file) + " is not a GGUF file",
                       "Check the path. `armdyno convert` makes a GGUF of a model.");
    }
    names.push_back(add_subject(subjects, file, "given", prepare_model(file).gguf).file.name);
  }
  return names;
}

// What is timed.
struct Work {
  Workload workload;
  int ctx = 0;
  std::optional<Script> script;
};

// With --prompts, the first file's answers set the work for all.
Work plan_work(const BenchArguments& arguments, const fs::path& first_file) {
  const auto context_for = [](int tokens) { return std::max(Settings().ctx, tokens + 64); };
  if (!arguments.prompts) {
    return {arguments.workload, context_for(arguments.workload.prompt_tokens + arguments.workload.generate_tokens)};
  }
  const auto requests = read_prompts(*arguments.prompts);
  const RequestSummary summary = summarize_requests(first_file, requests);
  note(describe(summary));
  const int ctx =
      context_for(summary.longest_prompt_tokens + std::max(summary.answer_tokens.value_or(0), k_longest_answer));
  const Script script = write_script(first_file, requests, outline_workload(summary, ctx), ctx);
  return {complete_workload(script), ctx, script};
}

std::vector<Candidate> plan(const BenchArguments& arguments, const std::vector<std::string>& names,
                            const DeviceFacts& facts, int ctx) {
  Settings settings = default_settings(facts, ctx);
  if (arguments.threads) {
    settings = {.threads = *arguments.threads, .batch_threads = *arguments.threads, .ctx = settings.ctx};
  }
  // A replay is too long to repeat on builds that nobody would ship.
  const auto usual_builds = arguments.prompts ? std::vector{widest_build(facts).name} : facts.builds;
  std::vector<Candidate> candidates;
  for (const std::string& name : names) {
    for (const std::string& build : arguments.builds.empty() ? usual_builds : arguments.builds) {
      const Candidate candidate{name, usable_build(facts, build).name, settings};
      if (!std::ranges::contains(candidates, candidate)) {
        candidates.push_back(candidate);
      }
    }
  }
  return candidates;
}

Results measure(const Device& device, const Subjects& subjects, const std::vector<Candidate>& candidates,
                const BenchArguments& arguments, const Work& work, Seconds budget) {
  const DeviceLease lease(device);
  Results results;
  {
    DeviceRig rig(device, subjects, {.script = work.script});
    Lab lab(rig, device.facts, subjects, work.workload, std::random_device()());
    const auto requests =
        work.script ? std::optional(Stretch{0, static_cast<int>(work.script->lines.size())}) : std::nullopt;
    const auto comparisons = compare_candidates(lab, candidates, budget, requests);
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
      if (!results.trials[i].failure) {
        results.profiles.push_back(
            profile_decode(device, subjects.at(candidates[i].model).path, candidates[i], work.workload));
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
                     report::terminal_table(rows, "lllrrr"),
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
  print_text(fmt::format("{}, on {}\n\n{}{}", report::workload_text(workload), describe(facts),
                         report::trials_table(results.trials), results.comparisons.empty() ? "" : "\n"));
  for (const Json& comparison : results.comparisons) {
    print_text(fmt::format("{} against {}: {}\n", comparison["a"].get<std::string>(),
                           comparison["b"].get<std::string>(), describe_change(comparison)));
  }
  for (const Profile& profile : results.profiles) {
    print_text(profile_table(profile));
  }
}

ExitCode run_bench(const BenchArguments& arguments) {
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
  const Work work = plan_work(arguments, subjects.at(names[0]).path);
  const Results results =
      measure(device, subjects, plan(arguments, names, device.facts, work.ctx), arguments, work, budget);
  print_results(device.facts, work.workload, results);
  return std::ranges::any_of(results.trials, [](auto& trial) { return !trial.failure; }) ? ExitCode::done
                                                                                         : ExitCode::finding;
}

} // namespace

void define_bench(Command& command) {
  const auto arguments = std::make_shared<BenchArguments>();
  const Option files = command.option("GGUF", arguments->files, "The files to time and compare");
  command.option("--device", arguments->device, "A serial, or 'local'").value_name("SERIAL");
  command.option("--build", arguments->builds, "Only this build; may be repeated (default: every usable one)")
      .value_name("NAME");
  command.option("--threads", arguments->threads, "Unpinned threads (default: one on each fast core)").between(1, 512);
  const Option prompt =
      command.option("--prompt", arguments->workload.prompt_tokens, "Tokens to prefill").between(0, 1 << 20);
  const Option generate =
      command.option("--generate", arguments->workload.generate_tokens, "Tokens to decode after them")
          .between(0, 1 << 20);
  const Option prompts =
      command.option("--prompts", arguments->prompts, "Time your app's requests through llama-server instead")
          .value_name("FILE")
          .excludes(prompt)
          .excludes(generate);
  command.option("--budget", arguments->budget, "Stop repeating close comparisons after this long").value_name("TIME");
  command.flag("--profile", arguments->profile, "Show where a decoded token's time goes");
  command.option("--check", arguments->check, "Measure a saved recommendation again; exit 1 on a regression")
      .value_name("RUN")
      .excludes(files)
      .excludes(prompts);
  command.option("--tolerance", arguments->tolerance, "The slowdown that --check accepts").value_name("SHARE");
  command.action([arguments] { return run_bench(*arguments); });
}

} // namespace armdyno::cli
