#include "cli/commands.hpp"

#include "report/report.hpp"
#include "ship/ship.hpp"
#include "tune/tune.hpp"
#include "util/json.hpp"
#include "util/units.hpp"
#include "workload/prompts.hpp"

#include <algorithm>
#include <set>

namespace armdyno::cli {
namespace {

struct TuneArguments {
  std::vector<std::string> models;
  std::vector<std::string> devices, against;
  std::optional<std::string> out, max_ram, prompts;
  std::optional<int> ctx;
  int calibration_tokens = k_most_calibration_tokens;
  std::string budget = "15m", goal = name_of(Aim().goal), runtime = name_of(Aim().runtime);
  Aim aim;
};

std::vector<SourceModel> prepare_models(const std::vector<std::string>& specs, std::vector<fs::path>& inputs) {
  std::vector<SourceModel> models;
  for (const std::string& spec : specs) {
    inputs.append_range(models.emplace_back(prepare_model(spec)).inputs);
  }
  return models;
}

TuneOptions parse_options(const TuneArguments& arguments) {
  TuneOptions options{arguments.aim, arguments.ctx, arguments.calibration_tokens};
  check_max_kl(options.aim.limits.max_kl);
  options.aim.goal = from_name<Goal>(arguments.goal);
  options.aim.runtime = from_name<Runtime>(arguments.runtime);
  options.aim.budget = parse_duration(arguments.budget, "--budget");
  if (arguments.max_ram) {
    options.aim.limits.max_memory_bytes = parse_size(*arguments.max_ram, "--max-ram");
  }
  if (arguments.prompts) {
    options.prompts = read_prompts(*arguments.prompts);
    options.inputs.emplace_back(*arguments.prompts);
  }
  options.against = prepare_models(arguments.against, options.inputs);
  return options;
}

std::string folder_name(std::string name, std::set<std::string>& taken) {
  std::ranges::replace(name, '/', '-');
  name.erase(0, name.find_first_not_of('.'));
  std::string unique = name.empty() ? "model" : name;
  for (int copy = 2; !taken.insert(unique).second; ++copy) {
    unique = fmt::format("{}-{}", name, copy);
  }
  return unique;
}

ExitCode run_tune(const TuneArguments& arguments) {
  TuneOptions options = parse_options(arguments);
  const auto devices = with_builds_for(options.aim.runtime, select_devices(arguments.devices));
  // A mistyped last model should not show only after the first has been tuned.
  const auto models = prepare_models(arguments.models, options.inputs);
  std::vector<Run> plans;
  std::ranges::transform(models, std::back_inserter(plans),
                         [&](auto& model) { return plan_run(model, devices, options); });

  const fs::path out = arguments.out.value_or("runs");
  std::set<std::string> names;
  std::vector<SavedRun> runs;
  for (const SourceModel& model : models) {
    OutputFolder folder(arguments.out && models.size() == 1 ? out : out / folder_name(model.name, names));
    const SavedRun& saved = runs.emplace_back(tune(plans[runs.size()], model, devices, options, folder));
    report::write_reports({saved}, folder);
    if (saved.run.recommendation) {
      write_ship_folder(saved, folder);
    }
    if (!json_wanted()) {
      print_text((runs.size() > 1 ? "\n" : "") + report::terminal_summary(saved));
    }
  }
  if (runs.size() > 1) {
    OutputFolder joint(out / folder_name("all-models", names));
    report::write_reports(runs, joint);
  }
  if (json_wanted()) {
    Json all = Json::array();
    std::ranges::for_each(runs, [&](auto& saved) { all.push_back(saved.run); });
    print_json(runs.size() == 1 ? all[0] : Json{{"format_version", k_format_version}, {"runs", all}});
  }
  return std::ranges::all_of(runs, [](auto& saved) { return saved.run.recommendation.has_value(); })
             ? ExitCode::done
             : ExitCode::finding;
}

} // namespace

void define_tune(Command& command) {
  const auto arguments = std::make_shared<TuneArguments>();
  Aim& aim = arguments->aim;
  command.option("MODEL", arguments->models, "Hub ids (org/name[@revision]), hub URLs, model folders or GGUFs")
      .required();
  command.option("--device", arguments->devices, "A serial, 'all' phones or 'local'; may be repeated")
      .value_name("SERIAL");
  command.option("--out", arguments->out, "The run's folder (default: runs/<model>)").value_name("DIR");
  command.flag("--quick", aim.quick, "Stock files and thread counts only, in a few minutes");
  command.option("--max-kl", aim.limits.max_kl, "The quality budget: mean KL from the unquantized model");
  command.option("--max-ram", arguments->max_ram, "The memory budget (default: what the device can spare)")
      .value_name("SIZE");
  command.option("--ctx", arguments->ctx, "The context, in tokens, that the memory budget must hold (default: 2048)")
      .between(128, 1 << 20);
  command.option("--prompts", arguments->prompts, "Your app's requests: JSONL, CSV, or one to a line")
      .value_name("FILE");
  command.option("--against", arguments->against, "The file that you ship today; may be repeated").value_name("GGUF");
  command.option("--goal", arguments->goal, "What to make best").one_of(all_names<Goal>());
  command.option("--budget", arguments->budget, "Time on each device, for each model").value_name("TIME");
  command.option("--runtime", arguments->runtime, "Search only settings that this runtime takes")
      .one_of(all_names<Runtime>());
  define_calibration_tokens(command, arguments->calibration_tokens);
  command.action([arguments] { return run_tune(*arguments); });
}

} // namespace armdyno::cli
