#pragma once

#include "protocol/kernel.hpp"
#include "protocol/log_probs.hpp"
#include "protocol/settings.hpp"

#include <optional>

// What the host asks of the runner, each with its Reply. They travel as one JSON object to a line: a question with
// its `k_name` under "op", and back either the reply or a Failure under "failure".
namespace armdyno {

// What the device did during one timed part.
struct PartUsage {
  int tokens = 0;
  double ms = 0;
  double own_cpu_ms = 0;
  double other_cpu_ms = 0;
  long major_faults = 0;
};
ARMDYNO_DECLARE_JSON(PartUsage);

// What a device can do at best, measured on it.
struct Ceilings {
  double memory_gb_s = 0;
  double multiply_gop_s = 0; // 8-bit multiply-adds
};
ARMDYNO_DECLARE_JSON(Ceilings);

struct Hello {
  static constexpr std::string_view k_name = "hello";
  uint64_t memory_floor_bytes = 0; // the runner ends itself if less is free
  bool profiling = false;

  struct Reply {
    int pid = 0;
  };
};
ARMDYNO_DECLARE_JSON(Hello);
ARMDYNO_DECLARE_JSON(Hello::Reply);

// Reads `bytes` of memory, and multiplies in registers, on every one of `cpus` at once. Needs no model.
struct MeasureCeilings {
  static constexpr std::string_view k_name = "ceilings";
  uint64_t bytes = 0;
  std::vector<int> cpus;
  std::vector<int> fast_cpus;

  using Reply = Ceilings;
};
ARMDYNO_DECLARE_JSON(MeasureCeilings);

ARMDYNO_DECLARE_JSON(Kernel);
ARMDYNO_DECLARE_JSON(KernelTime);

// Times one matrix product, for one token and for `batch`. Needs no model.
struct TimeKernel {
  static constexpr std::string_view k_name = "kernel";
  Kernel kernel;
  int batch = 1;
  int threads = 1;
  std::vector<int> cpus;

  struct Reply {
    KernelTime time;
    PartUsage usage;
  };
};
ARMDYNO_DECLARE_JSON(TimeKernel);
ARMDYNO_DECLARE_JSON(TimeKernel::Reply);

// Once in a runner's life, before the questions below.
struct LoadModel {
  static constexpr std::string_view k_name = "load";
  std::string path;
  Settings settings;

  struct Reply {
    double load_ms = 0;
    std::vector<std::string> log; // the lines that show which kernels took the weights
  };
};
ARMDYNO_DECLARE_JSON(LoadModel);
ARMDYNO_DECLARE_JSON(LoadModel::Reply);

// Times `prompt` tokens of prefill after `cached` others, then up to `generate` of decode from `depth` or deeper.
struct TimeTurn {
  static constexpr std::string_view k_name = "time";
  Settings settings;
  int cached = 0;
  int prompt = 0;
  int generate = 0;
  int depth = 0;
  double decode_limit_ms = 0;

  struct Reply {
    std::optional<PartUsage> prefill;
    std::optional<PartUsage> decode;
    std::vector<int> cpus; // where the working threads were seen
    uint64_t peak_memory_bytes = 0;
  };
};
ARMDYNO_DECLARE_JSON(TimeTurn);
ARMDYNO_DECLARE_JSON(TimeTurn::Reply);

ARMDYNO_DECLARE_JSON(ScoreQuery);
ARMDYNO_DECLARE_JSON(ScoreAnswer);

struct ScoreTokens {
  static constexpr std::string_view k_name = "score";
  Settings settings;
  ScoreQuery query;

  using Reply = ScoreAnswer;
};
ARMDYNO_DECLARE_JSON(ScoreTokens);

struct GraphNode {
  std::string op;
  // These three are set for a product with weights.
  std::string tensor;
  std::string type;
  std::string buffer;
  double us = 0;
};
ARMDYNO_DECLARE_JSON(GraphNode);

// Times each node of `generate` decoded tokens at `depth`.
struct ProfileDecode {
  static constexpr std::string_view k_name = "profile";
  Settings settings;
  int depth = 0;
  int generate = 1;

  struct Reply {
    double token_us = 0;
    double barrier_us = 0;
    std::vector<GraphNode> nodes;
    std::optional<double> cache_misses;
  };
};
ARMDYNO_DECLARE_JSON(ProfileDecode);
ARMDYNO_DECLARE_JSON(ProfileDecode::Reply);

} // namespace armdyno
