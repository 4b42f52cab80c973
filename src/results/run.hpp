#pragma once

#include "device/facts/facts.hpp"
#include "results/quality.hpp"
#include "results/trial.hpp"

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

struct TensorType {
  std::string name;
  std::string type; // such as "Q4_0"
  uint64_t bytes = 0;
};
ARMDYNO_DECLARE_JSON(TensorType);

// A GGUF that took part.
struct ModelFile {
  std::string name;   // what trials call it: "F16", "Q8_0", "Q4_0", "Q4_K_M", or "armdyno" for our own
  std::string method; // "original", "stock", "error-compensated", "imatrix", or "given" by the user
  std::string sha256;
  uint64_t bytes = 0;
  uint64_t bytes_per_token = 0;
  std::optional<Quality> quality;  // with this machine's kernels; absent if there is no original to compare with
  std::vector<TensorType> tensors; // its matrices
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

struct DeviceResult {
  DeviceFacts facts;
  uint64_t memory_budget_bytes = 0;
  std::optional<Ceilings> ceilings;
  std::vector<Share> shares; // empty on an emulated device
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
};
ARMDYNO_DECLARE_JSON(DevicePick);

// One file, saved as model.gguf, with settings for each device.
struct Recommendation {
  std::string model;        // its name in `files`
  std::optional<double> kl; // the worst over the devices; absent if quality is unmeasured
  std::vector<DevicePick> devices;
  std::vector<Answer> answers;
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
  std::string goal = "turn";      // or decode, prefill, memory
  std::string runtime = "server"; // or c, llama.android, llama.rn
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

// The pick for this serial, else for the same model of phone, as after a move from USB to Wi-Fi. Null if none.
const DevicePick* pick_for(const Run& run, const DeviceFacts& facts);

} // namespace armdyno
