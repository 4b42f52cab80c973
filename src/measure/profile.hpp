#pragma once

#include "device/device.hpp"
#include "measure/rig.hpp"
#include "results/workload.hpp"

namespace armdyno {

// Where part of one decoded token's time goes.
struct ProfileRow {
  std::string operation; // such as "MUL_MAT ffn_up", "barriers" or "outside the graph"
  std::string type;      // of the weights, for a product with weights
  std::string path;      // "KleidiAI", "repack" or "generic", likewise
  int count = 0;         // in one token
  std::optional<double> time_us;
};
ARMDYNO_DECLARE_JSON(ProfileRow);

struct Profile {
  std::string model;
  std::string build;
  std::optional<double> token_us; // the sum of the rows; times are absent on an emulated device
  std::optional<double> cache_misses_per_token;
  std::vector<ProfileRow> rows;                    // slowest first
  std::map<std::string, std::string> tensor_paths; // by tensor
};
ARMDYNO_DECLARE_JSON(Profile);

// Throws TrialFailure.
Profile profile_decode(const Device& device, const fs::path& gguf, const Candidate& candidate,
                       const Workload& workload);

} // namespace armdyno
