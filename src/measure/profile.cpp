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
  if (contains(buffer, "KLEIDIAI")) {
    return "KleidiAI";
  }
  return contains(buffer, "REPACK") ? "repack" : "generic";
}

// "blk.7.ffn_up.weight" is an ffn_up.
std::string tensor_kind(std::string_view name) {
  const auto parts = split(name, '.');
  return std::string(parts[parts.size() > 2 && parts[0] == "blk" ? 2 : 0]);
}

Profile tabulate(const Json& reply) {
  Profile profile{.token_us = reply.at("token_us").get<double>()};
  const Json& nodes = reply.at("nodes");
  const double barrier_us = reply.at("barrier_us");
  std::map<std::tuple<std::string, std::string, std::string>, ProfileRow> rows;
  ProfileRow barriers{.operation = "barriers", .count = static_cast<int>(nodes.size()), .time_us = 0};
  double graph_us = 0;
  for (size_t i = 0; i < nodes.size(); ++i) {
    ProfileRow key{.operation = nodes[i].at("op"), .time_us = 0};
    if (const std::string tensor = nodes[i].value("tensor", ""); !tensor.empty()) {
      key.operation += " " + tensor_kind(tensor);
      key.type = nodes[i].at("type");
      key.path = profile.tensor_paths[tensor] = kernel_path(nodes[i].at("buffer").get<std::string>());
    }
    const double node_us = reply.at("node_us").at(i);
    const double waiting_us = std::min(barrier_us, node_us);
    ProfileRow& row = rows.try_emplace({key.operation, key.type, key.path}, key).first->second;
    ++row.count;
    *row.time_us += node_us - waiting_us;
    *barriers.time_us += waiting_us;
    graph_us += node_us;
  }
  profile.rows = {barriers, {.operation = "outside the graph", .count = 1, .time_us = *profile.token_us - graph_us}};
  for (const auto& [key, row] : rows) {
    profile.rows.push_back(row);
  }
  std::ranges::stable_sort(profile.rows, std::greater(), &ProfileRow::time_us);
  if (reply.contains("cache_misses")) {
    profile.cache_misses_per_token = reply["cache_misses"].get<double>();
  }
  return profile;
}

} // namespace

Profile profile_decode(const Device& device, const fs::path& gguf, const Candidate& candidate,
                       const Workload& workload) {
  constexpr int most_tokens = 32;
  RunnerProcess runner(device, usable_build(device.facts, candidate.build), RunnerProcess::Purpose::profiling);
  runner.load(device.transport->stage(gguf), candidate.settings);
  Profile profile = tabulate(
      runner.ask({{"op", "profile"},
                  {"settings", candidate.settings},
                  {"depth", workload.prompt_tokens},
                  {"generate", device.facts.emulated ? 1 : std::clamp(workload.generate_tokens, 1, most_tokens)}}));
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
