#include "tune/new_run.hpp"

#include "measure/runner_process.hpp"
#include "util/hash.hpp"
#include "util/json.hpp"
#include "util/version.hpp"

#include <fmt/chrono.h>

#include <algorithm>

namespace armdyno {
namespace {

Workload workload_for(const SourceModel& model, const TuneOptions& options) {
  Workload workload;
  const int ctx = options.aim.ctx;
  if (options.prompts.empty()) {
    // A small context still holds a turn of the same shape.
    const int excess = (workload.prompt_tokens + workload.generate_tokens) / ctx;
    return {workload.prompt_tokens >> excess, workload.generate_tokens >> excess};
  }
  auto lengths = prompt_lengths(model.gguf, options.prompts);
  std::ranges::sort(lengths);
  workload.prompt_tokens = std::max(lengths[lengths.size() / 2], 1);
  if (lengths.back() + workload.generate_tokens >= ctx) {
    throw InputError(fmt::format("the longest of --prompts is {} tokens, and with a reply of {} it does not fit in a "
                                 "context of {}",
                                 lengths.back(), workload.generate_tokens, ctx),
                     fmt::format("Use --ctx {}.", ((lengths.back() + workload.generate_tokens) / 256 + 1) * 256));
  }
  return workload;
}

uint64_t memory_budget(const DeviceFacts& facts, const Aim& aim) {
  if (!facts.free_memory_bytes) {
    return aim.max_memory_bytes;
  }
  const uint64_t spare = *facts.free_memory_bytes - std::min(*facts.free_memory_bytes, memory_reserve_bytes(facts));
  return std::max<uint64_t>(std::min(spare, aim.max_memory_bytes), 1);
}

} // namespace

Run new_run(const SourceModel& model, const std::vector<Device>& devices, const TuneOptions& options) {
  const Aim& aim = options.aim;
  Run run{.model = model.name,
          .origin = model.origin,
          .created = fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr))),
          .versions = {{"armdyno", versions().armdyno},
                       {"llama.cpp", versions().llama_cpp},
                       {"kleidiai", versions().kleidiai}},
          .quick = aim.quick,
          .goal = aim.goal,
          .runtime = aim.runtime,
          .max_kl = aim.max_kl,
          .ctx = aim.ctx,
          .workload = workload_for(model, options)};
  Json identity{model.key,  run.versions,         aim.quick, aim.goal,          aim.runtime,
                aim.max_kl, aim.max_memory_bytes, aim.ctx,   aim.budget.count()};
  for (const Request& prompt : options.prompts) {
    identity.push_back(prompt);
    identity.push_back(nullptr);
  }
  for (const Device& device : devices) {
    run.devices.push_back({device.facts, memory_budget(device.facts, aim)});
    identity.push_back({device.facts.serial, device.facts.name, device.facts.builds});
  }
  run.key = sha256(json_line(identity));
  return run;
}

} // namespace armdyno
