#include "cli/commands.hpp"
#include "measure/bench.hpp"
#include "model/gguf/info.hpp"
#include "quantize/plan/named_recipe.hpp"
#include "quantize/plan/within_budget.hpp"
#include "quantize/stock.hpp"
#include "results/workload.hpp"
#include "util/file.hpp"
#include "util/json.hpp"
#include "util/progress.hpp"
#include "util/units.hpp"
#include "workload/summary.hpp"

#include <climits>

namespace armdyno::cli {
namespace {

struct QuantizeArguments {
  std::string model;
  std::string output;
  std::optional<std::string> type;
  std::optional<double> max_kl;
  std::optional<std::string> prompts;
  std::optional<std::string> device;
  int seed = 1;
  int calibration_tokens = k_most_calibration_tokens;
};

void check_arguments(const QuantizeArguments& arguments) {
  if (arguments.type) {
    stock_file_type(*arguments.type);
  } else if (!arguments.max_kl) {
    throw InputError("neither --type nor --max-kl was given", "Add --type Q4_0, or --max-kl 0.05.");
  } else {
    check_max_kl(*arguments.max_kl);
  }
}

// Before minutes of work, not after them.
void check_output(const fs::path& output, const std::optional<std::string>& prompts) {
  std::error_code absent;
  if (!output.has_filename() || fs::is_directory(output, absent)) {
    throw InputError(fmt::format("-o \"{}\" is not the name of a file", output.string()),
                     "Give one such as model.gguf.");
  }
  if (prompts) {
    refuse_input_as_output(output, {*prompts}, "-o");
  }
  const AtomicFile never_committed(output);
}

void print_result(const QuantizeArguments& arguments, const BudgetedFile& result, const std::optional<Device>& device) {
  const GgufInfo info = read_gguf_info(arguments.output);
  if (json_wanted()) {
    Json document{{"path", arguments.output},
                  {"bytes", info.file_bytes},
                  {"bytes_per_token", info.bytes_read_per_token()},
                  {"method", result.file.method},
                  {"recipe", Json::object()}};
    for (const auto& [name, type] : result.recipe) {
      document["recipe"][name] = type_label(type);
    }
    if (device) {
      document.update({{"device", device->facts.serial},
                       {"max_kl", *arguments.max_kl},
                       {"quality", result.quality},
                       {"files_tried", result.files_tried}});
    }
    print_json(document);
    return;
  }
  print_text(fmt::format("Wrote {}: {}, of which each token reads {}\n{} ({})\n", arguments.output,
                         format_bytes(info.file_bytes), format_bytes(info.bytes_read_per_token()),
                         describe_recipe(result.recipe), result.file.method));
  if (device) {
    const Quality& quality = result.quality;
    print_text(fmt::format("KL {:.4f} ± {:.4f}, {} the budget of {}; same next token {:.0f}%\nKL {:.4f} on prose that "
                           "had no part in choosing the types\nTypes chosen for {}\n",
                           quality.kl, quality.kl_error, quality.kl <= *arguments.max_kl ? "within" : "over",
                           *arguments.max_kl, 100 * quality.top_token_agreement, quality.kl_by_text.at(k_fresh_text),
                           device->facts.name));
  }
}

ExitCode quantize(const QuantizeArguments& arguments) {
  check_arguments(arguments);
  const auto prompts = arguments.prompts ? read_prompts(*arguments.prompts) : std::vector<Request>();
  check_output(arguments.output, arguments.prompts);
  const auto device = arguments.max_kl ? std::optional(select_device(arguments.device)) : std::nullopt;
  const SourceModel model = prepare_model_for(arguments.output, arguments.model);
  require_original(model);
  require_working(model);
  if (!prompts.empty()) {
    note(describe(summarize_requests(model.gguf, prompts)));
  }

  const CalibrationOptions options{static_cast<uint32_t>(arguments.seed), split_prompts(prompts).calibration,
                                   arguments.calibration_tokens};
  BudgetedFile result;
  if (device) {
    held_out_reference(model, prompts); // refuses a request that is too long before any kernel is timed
    const auto times = measure_kernels({*device}, candidate_kernels(model), Workload().prompt_tokens);
    result = quantize_within_budget(model, *arguments.max_kl, times, {}, prompts, options);
  } else {
    result.recipe = calibrated_recipe(model, *arguments.type, options);
    result.file = quantize_calibrated(model, result.recipe, options);
  }

  copy_file_atomically(result.file.path, arguments.output);
  print_result(arguments, result, device);
  return device && result.quality.kl > *arguments.max_kl ? ExitCode::finding : ExitCode::done;
}

} // namespace

void define_calibration_tokens(Command& command, int& tokens) {
  command.option("--calibration-tokens", tokens, "Fewer make our file sooner, and it loses more")
      .between(k_least_calibration_tokens, k_most_calibration_tokens)
      .value_name("N");
}

void define_quantize(Command& command) {
  const auto arguments = std::make_shared<QuantizeArguments>();
  command.option("MODEL", arguments->model, "A hub id or URL, a Hugging Face folder, or an unquantized GGUF")
      .required();
  command.option("-o,--output", arguments->output, "The GGUF to write").required().value_name("FILE");
  const auto type = command.option("--type", arguments->type, "As llama-quantize names it, such as Q4_0 or Q4_K_M")
                        .value_name("TYPE");
  command.option("--max-kl", arguments->max_kl, "Choose the types that are fastest within this KL, such as 0.05")
      .value_name("X")
      .excludes(type);
  command.option("--device", arguments->device, "What --max-kl times: a phone's serial, or local")
      .value_name("SERIAL")
      .excludes(type);
  command.option("--prompts", arguments->prompts, "Your app's requests: JSONL, CSV or one a line").value_name("FILE");
  command.option("--seed", arguments->seed, "Of the calibration text").between(0, INT_MAX).value_name("N");
  define_calibration_tokens(command, arguments->calibration_tokens);
  command.action([arguments] { return quantize(*arguments); });
}

} // namespace armdyno::cli
