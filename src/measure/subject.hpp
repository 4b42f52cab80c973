#pragma once

#include "results/run.hpp"

namespace armdyno {

// A GGUF to be measured, and what it asks of a device.
struct Subject {
  ModelFile file;
  std::filesystem::path path;
  uint64_t f16_kv_bytes_per_token = 0;
  uint64_t prefill_multiplies_per_token = 0;
  bool has_mtp_head = false;
};

// `file.sha256` and `file.quality` are left for the caller, since they take time.
Subject describe_subject(std::string name, std::string method, const std::filesystem::path& gguf);

// A lower bound, known before loading: the weights that every token reads, and the KV cache.
uint64_t least_memory_bytes(const Subject& subject, const Settings& settings);

// The shares of a device's ceilings that these speeds amount to.
double bandwidth_share(const Subject& subject, double decode_tok_s, const Ceilings& ceilings);
double compute_share(const Subject& subject, double prefill_tok_s, const Ceilings& ceilings);

using Subjects = std::map<std::string, Subject>; // by name

// Under a name of its own, should `name` be taken.
Subject& add_subject(Subjects& subjects, const std::string& name, std::string method,
                     const std::filesystem::path& gguf);

} // namespace armdyno
