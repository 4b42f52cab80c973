#pragma once

#include "protocol/settings.hpp"

#include <cstdint>
#include <optional>

namespace armdyno {

// A 95% confidence interval.
struct Interval {
  double low = 0;
  double high = 0;
};
ARMDYNO_DECLARE_JSON(Interval);

// One timed prefill and the decode after it. On an emulated device the speeds and times are absent.
struct Sample {
  std::string phase; // "search", "final" (the fresh trials that are reported) or "sustained"
  int block = 0;     // samples of one block were taken side by side, in random order
  double at_s = 0;   // device time used when it ended
  int prompt_tokens = 0;
  int generate_tokens = 0;
  std::optional<double> prefill_tok_s;
  std::optional<double> decode_tok_s;
  std::optional<double> first_token_ms; // prefill included
  std::optional<double> temperature_c;
  std::vector<int> clock_khz;   // of each cluster
  std::vector<int> ran_on_cpus; // where the working threads were seen
  std::string discarded;        // why it does not count; empty if it does
};
ARMDYNO_DECLARE_JSON(Sample);

// One file, build and settings on one device. Figures that were not measured are absent.
struct Trial {
  std::string device; // its serial
  std::string model;  // the file's name in the run, such as "Q4_K_M"
  std::string build;
  Settings settings;
  std::string status = "ok"; // or why not
  bool emulated = false;
  std::optional<double> prefill_tok_s;
  std::optional<double> decode_tok_s;
  std::optional<double> turn_s;
  std::optional<Interval> prefill_interval_tok_s;
  std::optional<Interval> decode_interval_tok_s;
  std::optional<Interval> turn_interval_s;
  std::optional<double> sustained_prefill_tok_s; // at the end of sustained_s of unbroken work
  std::optional<double> sustained_decode_tok_s;
  std::optional<double> sustained_s;
  std::optional<double> first_token_ms;
  std::optional<double> load_ms;
  std::optional<uint64_t> peak_memory_bytes; // with the whole KV cache of settings.ctx
  uint64_t file_bytes = 0;
  std::optional<double> kl; // through this device's kernels where scored there, else this machine's
  bool kl_on_device = false;
  std::optional<double> bandwidth_share; // of the device's ceilings: decode's, 0 to 1
  std::optional<double> compute_share;   // prefill's
  std::vector<std::string> load_log;     // the lines that show which kernels took the weights
  std::vector<Sample> samples;
};
ARMDYNO_DECLARE_JSON(Trial);

enum class Verdict { faster, slower, tie };

// How many times as fast one thing is as another.
struct Ratio {
  double value = 1;
  std::optional<Interval> interval;
  Verdict verdict = Verdict::tie;
};
ARMDYNO_DECLARE_JSON(Ratio);

// What a device can do at best, measured on it.
struct Ceilings {
  double memory_gb_s = 0;
  double multiply_gop_s = 0; // 8-bit multiply-adds
};
ARMDYNO_DECLARE_JSON(Ceilings);

} // namespace armdyno
