#pragma once

#include "results/trial.hpp"
#include "util/interrupt.hpp"

namespace armdyno {

struct Candidate {
  std::string model;
  std::string build;
  Settings settings;

  auto operator<=>(const Candidate&) const = default;

  // Whether one loaded runner serves both.
  bool shares_load_with(const Candidate& other) const;
  // The part of it that decides its arithmetic.
  Candidate kernels() const;
};
ARMDYNO_DECLARE_JSON(Candidate);

// With llama.cpp's defaults for the context and the loading, on the same threads and cores.
Candidate with_default_settings(Candidate candidate);

// What to time. A count of zero leaves that part out.
struct Probe {
  int prompt_tokens = 0;
  int generate_tokens = 0;
  int depth = 0; // tokens in the cache when decode starts
  // A part that would take longer than this is cut short.
  double prefill_limit_s = 1e6;
  double decode_limit_s = 1e6;
  int cached = 0; // tokens in the cache when prefill starts
};
ARMDYNO_DECLARE_JSON(Probe);

// A stretch of the app's requests, for a server that has just started.
struct Stretch {
  int first = 0;
  int count = 0;
};
ARMDYNO_DECLARE_JSON(Stretch);

// What one use of a device gave.
struct Reading {
  double spent_s = 0;             // device time, loading and warming up included
  std::optional<Failure> failure; // with one, nothing below is set
  Sample sample;
  std::vector<Sample> requests;
  std::optional<double> load_ms;
  std::optional<uint64_t> peak_memory_bytes;
  std::vector<std::string> load_log;
  std::optional<Ceilings> ceilings; // for this file's size
  std::optional<double> kl;
  std::optional<Agreement> agreement; // where the settings change the file's
};
ARMDYNO_DECLARE_JSON(Reading);

// All that a search can do with a device. Real devices, saved journals and simulated phones stand behind it.
class Rig {
public:
  virtual ~Rig() = default;

  virtual Reading time(const Candidate& candidate, const Probe& probe) = 0;
  // Through stock llama-server, in order.
  virtual Reading replay(const Candidate& candidate, const Stretch& stretch) = 0;
  // The candidate's KL through the device's own kernels, from about this many tokens.
  virtual Reading score(const Candidate& candidate, int tokens) = 0;
  // Waits, no longer than this, while the device is hot.
  virtual Reading cool_down(Seconds limit) = 0;
};

} // namespace armdyno
