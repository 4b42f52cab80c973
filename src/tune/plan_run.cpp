#include "measure/replay.hpp"
#include "measure/runner_process.hpp"
#include "model/gguf/info.hpp"
#include "tune/tune.hpp"
#include "util/hash.hpp"
#include "util/progress.hpp"
#include "util/version.hpp"

#include <fmt/chrono.h>

namespace armdyno {
namespace {

int context_for(const SourceModel& model, const TuneOptions& options) {
  const int trained = model.trained_context > 0 ? model.trained_context : std::numeric_limits<int>::max();
  if (options.ctx > trained) {
    throw InputError(
        fmt::format("--ctx {} is past the {} tokens that {} was trained on", *options.ctx, trained, model.name),
        fmt::format("Use --ctx {} or less.", trained));
  }
  return options.ctx.value_or(std::min(options.aim.ctx, trained));
}

Workload workload_for(const SourceModel& model, const std::vector<Request>& prompts, int ctx) {
  if (prompts.empty()) {
    // A small context still holds a turn of the same shape.
    Workload turn;
    while (turn.prompt_tokens + turn.generate_tokens >= ctx && turn.generate_tokens > 1) {
      turn = {turn.prompt_tokens / 2, turn.generate_tokens / 2};
    }
    return turn;
  }
  const RequestSummary summary = summarize_requests(model.gguf, prompts);
  note(fmt::format("{}: {}", model.name, describe(summary)));
  return outline_workload(summary, ctx);
}

void require_comparable(const SourceModel& rival, const SourceModel& model) {
  if (model.quantized) {
    throw InputError(fmt::format("--against needs an original to judge both by, and {} is quantized", model.origin),
                     "Tune the original model, and give each of these files with --against.");
  }
  const auto shape = [](const SourceModel& each) {
    const GgufInfo info = read_gguf_info(each.gguf);
    const GgufTensor* embedding = info.find("token_embd.weight");
    return std::pair(info.layers, embedding == nullptr ? std::pair<int64_t, int64_t>()
                                                       : std::pair(embedding->rows, embedding->columns));
  };
  if (shape(rival) != shape(model)) {
    throw InputError(
        fmt::format("--against {} has other layers or another vocabulary than {}", rival.origin, model.name),
        "Give a file that was made from this model. `armdyno bench` times any two.");
  }
}

// Android frees cached apps for the one in front, so the user may allow more than is free now.
uint64_t memory_budget(const DeviceFacts& facts, uint64_t asked) {
  const auto ceiling = asked == Budget().max_memory_bytes ? facts.free_memory_bytes : facts.total_memory_bytes;
  if (!ceiling) {
    return asked;
  }
  return std::clamp<uint64_t>(*ceiling - std::min(*ceiling, memory_reserve_bytes(facts)), 1, asked);
}

} // namespace

std::vector<Device> with_builds_for(Runtime runtime, std::vector<Device> devices) {
  for (Device& device : devices) {
    if (auto own = runnable_builds(device.facts, Flags::llama_rn); runtime == Runtime::llama_rn && !own.empty()) {
      device.facts.builds = std::move(own);
    }
  }
  return devices;
}

Run plan_run(const SourceModel& model, const std::vector<Device>& devices, const TuneOptions& options) {
  const Aim& aim = options.aim;
  const int ctx = context_for(model, options);
  Run run{.model = model.name,
          .origin = model.origin,
          .created = fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr))),
          .versions = {{"armdyno", versions().armdyno},
                       {"llama.cpp", versions().llama_cpp},
                       {"kleidiai", versions().kleidiai}},
          .quick = aim.quick,
          .goal = aim.goal,
          .runtime = aim.runtime,
          .max_kl = aim.limits.max_kl,
          .ctx = ctx,
          .workload = workload_for(model, options.prompts, ctx)};
  require_working(model);
  Json identity{model.key, run.versions,      aim.quick, aim.goal, aim.runtime, run.max_kl, aim.limits.max_memory_bytes,
                ctx,       aim.budget.count()};
  // Left out at its default, so that saved runs keep their keys.
  if (options.calibration_tokens != k_most_calibration_tokens) {
    identity.push_back(options.calibration_tokens);
  }
  for (const Request& prompt : options.prompts) {
    identity.push_back({prompt.body, prompt.expected});
  }
  for (const SourceModel& rival : options.against) {
    require_comparable(rival, model);
    identity.push_back(rival.key);
  }
  for (const Device& device : devices) {
    run.devices.push_back({device.facts, memory_budget(device.facts, aim.limits.max_memory_bytes)});
    identity.push_back({device.facts.serial, device.facts.name, device.facts.builds});
  }
  run.key = sha256(json_line(identity));
  return run;
}

} // namespace armdyno
