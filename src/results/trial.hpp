#pragma once

#include "protocol/failure.hpp"
#include "protocol/messages.hpp"
#include "results/budget.hpp"

#include <cstdint>
#include <optional>

namespace armdyno {

// A 95% confidence interval.
struct Interval {
  double low = 0;
  double high = 0;
};
ARMDYNO_DECLARE_JSON(Interval);

// `final` is the fresh samples that are reported.
enum class Phase { search, final, sustained };
constexpr std::array<std::string_view, 3> names_of(Phase) {
  return {"search", "final", "sustained"};
}

// Why a sample does not count.
enum class Flaw { none, paging, other_load, above_bandwidth, above_multiply_rate, misplaced, asleep };
constexpr std::array<std::string_view, 7> names_of(Flaw) {
  return {"",
          "the model was being paged in from storage or swap",
          "other programs took the CPU",
          "impossible: faster than memory can be read",
          "impossible: faster than the CPU can multiply",
          "its threads ran on other cores than they were given",
          "the phone was asleep"};
}

// One timed prefill and the decode after it, or one of the app's requests. On an emulated device the speeds and times
// are absent.
struct Sample {
  Phase phase = Phase::search;
  int block = 0;   // samples of one block were taken side by side, in random order
  double at_s = 0; // device time used when it ended
  int prompt_tokens = 0;
  int generate_tokens = 0;
  std::optional<double> prefill_tok_s;
  std::optional<double> decode_tok_s;
  std::optional<double> first_token_ms; // prefill included
  std::optional<int> request;           // how many its server had answered before
  int reused_tokens = 0;                // of a request's prompt
  std::optional<double> request_ms;     // to the end of an answer as long as the original model's
  std::optional<double> temperature_c;
  std::vector<int> clock_khz; // of each cluster
  std::vector<int> clock_limit_khz;
  std::optional<bool> awake;
  std::optional<bool> battery_saver;
  std::vector<int> ran_on_cpus; // where the working threads were seen
  Flaw discarded = Flaw::none;

  bool counts() const { return discarded == Flaw::none; }
};
ARMDYNO_DECLARE_JSON(Sample);

// One file, build and settings on one device. Figures that were not measured are absent.
struct Trial {
  std::string device; // its serial
  std::string model;  // the file's name in the run, such as "Q4_K_M"
  std::string build;
  Settings settings;
  std::optional<Failure> failure;
  std::vector<Miss> misses; // of the run's budget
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
  // With the app's requests: the median and the 90th percentile of all but a server's first, which is the cold one.
  std::optional<double> slow_first_token_ms;
  std::optional<double> request_ms;
  std::optional<double> slow_request_ms;
  std::optional<double> cold_first_token_ms;
  std::optional<double> cold_request_ms;
  std::optional<double> load_ms;
  std::optional<uint64_t> peak_memory_bytes; // with the whole KV cache of settings.ctx
  uint64_t file_bytes = 0;
  std::optional<double> kl; // through this device's kernels where scored there, else this machine's
  bool kl_on_device = false;
  std::optional<Agreement> agreement;    // with its KV type where that was checked, else the file's
  std::optional<double> bandwidth_share; // of the device's ceilings: decode's, 0 to 1
  std::optional<double> compute_share;   // prefill's
  std::vector<std::string> load_log;     // the lines that show which kernels took the weights
  std::vector<Sample> samples;

  // "ok", or the failure in words.
  std::string status() const { return failure ? failure->text() : "ok"; }
};
ARMDYNO_DECLARE_JSON(Trial);

enum class Verdict { faster, slower, tie };
constexpr std::array<std::string_view, 3> names_of(Verdict) {
  return {"faster", "slower", "tie"};
}

// How many times as fast one thing is as another.
struct Ratio {
  double value = 1;
  std::optional<Interval> interval;
  Verdict verdict = Verdict::tie;
};
ARMDYNO_DECLARE_JSON(Ratio);

} // namespace armdyno
