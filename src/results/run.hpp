#pragma once

#include "device/facts/facts.hpp"
#include "results/quality.hpp"
#include "results/trial.hpp"
#include "results/workload.hpp"

#include <filesystem>

#include <filesystem>

namespace armdyno {

constexpr int k_format_version = 1;

// What a run's folder holds.
constexpr const char* k_results_name = "results.json";
constexpr const char* k_model_name = "model.gguf";
constexpr const char* k_page_name = "index.html";
constexpr const char* k_markdown_name = "report.md";
constexpr const char* k_ship_name = "ship";
constexpr const char* k_journals_name = "unfinished";
constexpr const char* k_earlier_name = "earlier";

// The file that most people ship, and the budget's yardstick.
constexpr const char* k_stock_favourite = "Q4_K_M";

enum class Goal { turn, decode, prefill, memory };
constexpr std::array<std::string_view, 4> names_of(Goal) {
  return {"turn", "decode", "prefill", "memory"};
}

// The speed that decides, or that breaks ties when the goal is memory.
Part deciding_part(Goal goal);

struct TensorType {
  std::string name;
  std::string type; // such as "Q4_0"
  uint64_t bytes = 0;
};
ARMDYNO_DECLARE_JSON(TensorType);

// A GGUF that took part.
struct ModelFile {
  std::string name;   // what trials call it: a type such as "Q4_K_M", "your Q4_K_M", or "armdyno" for our own
  std::string method; // "original", "stock", "error-compensated", "imatrix", or "given" by the user
  std::string sha256;
  uint64_t bytes = 0;
  uint64_t bytes_per_token = 0;
  std::optional<Quality> quality;     // with this machine's kernels; absent if there is no original to compare with
  std::vector<TensorType> tensors;    // its matrices
  std::optional<Agreement> agreement; // likewise, and only with --prompts
  std::optional<Failure> failure;     // why it cannot be used on any device

  Evidence evidence() const { return {.quality = quality, .agreement = agreement}; }
  Evidence evidence(const Trial& trial) const { return {quality, trial.kl, trial.agreement, trial.peak_memory_bytes}; }
};
ARMDYNO_DECLARE_JSON(ModelFile);

// What one factor gives, all else being equal.
struct Share {
  std::string factor; // such as "instruction set and repack"
  std::string from;   // such as "x86-plain"
  std::string to;
  Ratio prefill;
  Ratio decode;
};
ARMDYNO_DECLARE_JSON(Share);

// What one factor does for the wait on the app's requests, all else being equal.
struct Gain {
  std::string factor;
  Ratio ratio;
};
ARMDYNO_DECLARE_JSON(Gain);
constexpr const char* k_speculation_factor = "speculation";

struct DeviceResult {
  DeviceFacts facts;
  uint64_t memory_budget_bytes = 0;
  std::optional<Ceilings> ceilings;
  std::vector<Share> shares; // empty on an emulated device
  std::vector<Gain> gains;
  double device_time_s = 0;
  std::vector<std::string> notes; // about the conditions, as sentences
};
ARMDYNO_DECLARE_JSON(DeviceResult);

// The figures repeat those of trials[trial], for scripts.
struct DevicePick {
  std::string serial;
  std::string build;
  Settings settings;
  std::vector<std::string> llama_args; // without -m
  std::optional<double> prefill_tok_s;
  std::optional<double> decode_tok_s;
  std::optional<uint64_t> peak_memory_bytes;
  size_t trial = 0;
  std::vector<size_t> tied_trials; // finalists that could not be told from it
  std::string rule;                // how it was picked, as a sentence
  std::optional<double> request_ms;
  std::optional<double> cold_first_token_ms;
};
ARMDYNO_DECLARE_JSON(DevicePick);

// One file, saved as model.gguf, with settings for each device.
struct Recommendation {
  std::string model;        // its name in `files`
  std::optional<double> kl; // the worst over the devices; absent if quality is unmeasured
  std::vector<DevicePick> devices;
  std::vector<Answer> answers;        // with --prompts, those that differ from the original's
  std::optional<Agreement> agreement; // with the coarsest KV type of any device
};
ARMDYNO_DECLARE_JSON(Recommendation);

// results.json: all that reporting needs, without the device or the cache.
struct Run {
  int format_version = k_format_version;
  std::string model; // its name
  std::string origin;
  std::string created;                         // ISO 8601, UTC
  std::map<std::string, std::string> versions; // armdyno, llama.cpp, kleidiai
  std::string key;                             // of the model and the options: an equal key resumes this run
  bool finished = false;
  bool quick = false;
  Goal goal = Goal::turn;
  Runtime runtime = Runtime::server;
  double max_kl = 0.05;
  int ctx = 2048;
  Workload workload;
  std::vector<ModelFile> files;
  std::vector<DeviceResult> devices;
  std::vector<Trial> trials;
  std::optional<Recommendation> recommendation;
  std::string closest; // without a recommendation: what came closest and what it missed, as sentences

  // These throw InputError if the run has no such entry.
  const ModelFile& file(std::string_view name) const;
  const DeviceResult& device(std::string_view serial) const;

  Budget budget(const DeviceResult& device) const;
};
ARMDYNO_DECLARE_JSON(Run);

struct SavedRun {
  std::filesystem::path folder;
  Run run;
};

// These take a run's folder or its results.json.
std::filesystem::path results_file(const std::filesystem::path& path);
// A damaged or newer one is an InputError.
SavedRun load_run(const std::filesystem::path& path);
void save_run(const SavedRun& saved);

// Throws InputError, with the remedy, if the run is unfinished or recommends nothing.
const Recommendation& recommendation_of(const SavedRun& saved);

// Whether the folder's model.gguf is the file that the run recommends.
bool has_own_model(const SavedRun& saved);
// Throws InputError unless it is.
void require_own_model(const SavedRun& saved);

// The pick for this serial, else for the same model of phone, as after a move from USB to Wi-Fi. Null if none.
const DevicePick* pick_for(const Run& run, const DeviceFacts& facts);

} // namespace armdyno
