#include "measure/profile.hpp"

#include "measure/runner_process.hpp"
#include "util/json.hpp"
#include "util/text.hpp"

#include <algorithm>

namespace armdyno {

ARMDYNO_DEFINE_JSON(ProfileRow, operation, type, path, count, time_us)
ARMDYNO_DEFINE_JSON(Profile, model, build, token_us, cache_misses_per_token, rows, tensor_paths)

namespace {

std::string kernel_path(std::string_view buffer) {
  if (buffer.contains("KLEIDIAI")) {
    return "KleidiAI";
  }
  return buffer.contains("REPACK") ? "repack" : "generic";
}

// "blk.7.ffn_up.weight" is an ffn_up.
std::string tensor_kind(std::string_view name) {
  const auto parts = split(name, '.');
  return std::string(parts[parts.size() > 2 && parts[0] == "blk" ? 2 : 0]);
}

Profile tabulate(const ProfileDecode::Reply& reply) {
  Profile profile{.token_us = reply.token_us, .cache_misses_per_token = reply.cache_misses};
  std::map<std::tuple<std::string, std::string, std::string>, ProfileRow> rows;
  ProfileRow barriers{.operation = "barriers", .count = static_cast<int>(reply.nodes.size()), .time_us = 0};
  double graph_us = 0;
  for (const GraphNode& node : reply.nodes) {
    ProfileRow key{.operation = node.op, .type = node.type, .time_us = 0};
    if (!node.tensor.empty()) {
      key.operation += " " + tensor_kind(node.tensor);
      key.path = profile.tensor_paths[node.tensor] = kernel_path(node.buffer);
    }
    const double waiting_us = std::min(reply.barrier_us, node.us);
    ProfileRow& row = rows.try_emplace({key.operation, key.type, key.path}, key).first->second;
    ++row.count;
    *row.time_us += node.us - waiting_us;
    *barriers.time_us += waiting_us;
    graph_us += node.us;
  }
  profile.rows = {barriers, {.operation = "outside the graph", .count = 1, .time_us = *profile.token_us - graph_us}};
  for (const auto& [key, row] : rows) {
    profile.rows.push_back(row);
  }
  std::ranges::stable_sort(profile.rows, std::greater(), &ProfileRow::time_us);
  return profile;
}

} // namespace

Profile profile_decode(const Device& device, const fs::path& gguf, const Candidate& candidate,
                       const Workload& workload) {
  constexpr int most_tokens = 32;
  RunnerProcess runner(device, usable_build(device.facts, candidate.build), RunnerProcess::Purpose::profiling);
  runner.ask(LoadModel{device.transport->stage(gguf), candidate.settings});
  const int tokens = std::clamp(workload.generate_tokens, 1, most_tokens);
  Profile profile = tabulate(runner.ask(ProfileDecode{candidate.settings, workload.prompt_tokens, tokens}));
  profile.model = candidate.model;
  profile.build = candidate.build;
  if (device.facts.emulated) {
    profile.token_us = profile.cache_misses_per_token = std::nullopt;
    for (auto& row : profile.rows) {
      row.time_us.reset();
    }
  }
  return profile;
}

} // namespace armdyno
