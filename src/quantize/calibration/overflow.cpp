#include "quantize/calibration/overflow.hpp"

#include "cache/cache.hpp"
#include "quantize/replay/graph.hpp"
#include "quantize/rounding/formats.hpp"
#include "quantize/sources.hpp"
#include "util/error.hpp"
#include "util/json.hpp"
#include "util/progress.hpp"
#include "util/text.hpp"

#include <cmath>
#include <numeric>

namespace armdyno {

ARMDYNO_DEFINE_JSON(Peaks, input, input_sum, output)

namespace {

// F16's largest number, with room for text that calibration did not see.
constexpr float k_safe_magnitude = 65504.F / 4;
// The peaks come at a text's first tokens, where attention sinks form, so many starts tell more than long texts.
constexpr size_t k_starts = 16;
constexpr int64_t k_tokens_per_start = 64;

// The largest magnitude of the sum of `width` neighbours, or infinity if one is not finite.
float peak_of(const ggml_tensor* tensor, int64_t width) {
  float peak = 0;
  for (int64_t index = 0; index < ggml_nrows(tensor); ++index) {
    const float* row = float_row(tensor, index);
    for (int64_t first = 0; first < tensor->ne[0]; first += width) {
      const float sum = std::accumulate(row + first, row + std::min(first + width, tensor->ne[0]), 0.F);
      peak = std::isnan(sum) ? INFINITY : std::max(peak, std::abs(sum));
    }
  }
  return peak;
}

std::map<std::string, Peaks> measure_peaks(const SourceModel& source, const Windows& windows) {
  std::vector<Tokens> texts{longest_text(windows)};
  for (const Window& window : std::span(windows).last(std::min(k_starts, windows.size()))) {
    const int64_t length = std::min(std::ranges::count(window.starts, 0), k_tokens_per_start);
    texts.emplace_back(window.tokens.begin(), window.tokens.begin() + length);
  }
  const auto model = load_plain_model(source.gguf);
  std::map<std::string, Peaks> all;
  const auto visit = [&](const ggml_tensor* node) {
    const char* name = node->src[0]->name;
    Peaks& peaks = all[name];
    peaks.input = std::max(peaks.input, peak_of(node->src[1], 1));
    peaks.input_sum = std::max(peaks.input_sum, peak_of(node->src[1], k_block));
    peaks.output = std::max(peaks.output, peak_of(node, 1));
    if (!std::isfinite(peaks.input + peaks.output)) {
      throw InputError(fmt::format("{} meets values that are not finite at {}", source.name, printable(name)),
                       "Download or convert the model again.");
    }
  };
  ObservedContext context(*model, {1, texts[0].size(), k_tokens_per_start}, multiplies_weights, visit);
  Progress progress("Measuring the largest activations", static_cast<double>(texts.size()));
  for (const Tokens& text : texts) {
    context.run({text});
    progress.advance();
  }
  all.try_emplace(k_separate_head_tensor, all[k_embedding_tensor]);
  return all;
}

} // namespace

std::map<std::string, Peaks> activation_peaks(const SourceModel& model, const CalibrationText& text) {
  return cached_json({"calibration", assets::k_rounding_sources, {"peaks", text.key}},
                     [&]() -> Json { return measure_peaks(model, text.windows); });
}

bool may_overflow(ggml_type type, const Peaks& peaks) {
  switch (type) {
  case GGML_TYPE_F16: // In the llama.cpp that many apps hold, the input is rounded to F16, and Arm adds up in it.
    return std::max(peaks.input, peaks.output) > k_safe_magnitude;
  case GGML_TYPE_Q4_0: // KleidiAI's kernels for SME2 round the input to F16.
  case GGML_TYPE_Q4_K:
    return peaks.input > k_safe_magnitude;
  case GGML_TYPE_Q4_1: // The input becomes Q8_1, which keeps each block's sum in F16.
  case GGML_TYPE_Q5_1:
    return std::max(peaks.input_sum, peaks.input / INT8_MAX) > k_safe_magnitude;
  default: // It becomes Q8_0, whose scale is an F16; or Q8_K, BF16 or F32, which have a float's range.
    return ggml_blck_size(type) == k_block && peaks.input / INT8_MAX > k_safe_magnitude;
  }
}

ggml_type safe_type(ggml_type wanted, int64_t columns, const Peaks& peaks) {
  if (!may_overflow(wanted, peaks)) {
    return wanted;
  }
  std::vector<ggml_type> safe = calibrated_types_for(columns);
  std::erase_if(safe, [&](ggml_type type) { return may_overflow(type, peaks); });
  safe.push_back(GGML_TYPE_BF16);
  return std::ranges::min(safe, {}, [&](ggml_type type) {
    const float growth = bits_per_weight(type) - bits_per_weight(wanted);
    return std::pair(growth > 0, std::abs(growth));
  });
}

} // namespace armdyno
