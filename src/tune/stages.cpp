#include "tune/stages.hpp"

#include "linalg/products.hpp"
#include "model/gguf/info.hpp"
#include "util/parallel.hpp"
#include "util/progress.hpp"
#include "util/text.hpp"
#include "util/units.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace armdyno {
namespace {

// Each part's length, as the tokens that could go through the model's matrices meanwhile. Fitted to SmolLM2-135M.
constexpr double k_answering_tokens = 20e3;
constexpr double k_stock_tokens = 20e3;
constexpr double k_planning_tokens = 120e3;
constexpr double k_tokens_per_calibration_token = 15;
constexpr double k_scoring_tokens = 100e3;
// A core with AVX-512's BF16 products. One that is four times slower at them takes only about twice as long in all.
constexpr double k_fast_multiplies_per_second = 1.1e11;

// On ever larger matrices, so that a slow machine is not kept waiting.
double multiplies_per_second() {
  constexpr int64_t largest_side = 2048;
  constexpr Seconds patience{0.15};
  double best = 0;
  const Stopwatch whole;
  for (int64_t side = 64; side == 64 || (side <= largest_side && whole.elapsed() < patience); side *= 2) {
    const BriefMatrix square = BriefMatrix::zeros(side, side);
    const Stopwatch clock;
    product(square.all(), square.all());
    best = std::max(best, std::pow(side, 3) / clock.elapsed().count());
  }
  return best;
}

Seconds token_time(const SourceModel& model) {
  double weights = 0;
  for (const GgufTensor& tensor : read_gguf_info(model.gguf).multiplied_tensors()) {
    weights += static_cast<double>(tensor.rows * tensor.columns);
  }
  return Seconds(weights / std::sqrt(multiplies_per_second() * k_fast_multiplies_per_second * host_threads()));
}

std::string roughly(Seconds time) {
  const auto minutes = std::max(std::lround(time.count() / 60), 1L);
  return minutes < 90 ? fmt::format("{} min", minutes) : fmt::format("{:.1f} h", time.count() / 3600);
}

} // namespace

Stages::Stages(const SourceModel& model, const TuneOptions& options) {
  const Seconds token = token_time(model);
  const Aim& aim = options.aim;
  const double answering = options.prompts.empty() ? 0 : k_answering_tokens;
  if (answering > 0) {
    m_planned.push_back({Stage::answers, "answering your requests with the original", answering * token});
  }
  if (!model.quantized) {
    const double quantizing = k_planning_tokens + k_tokens_per_calibration_token * options.calibration_tokens;
    m_planned.push_back({Stage::files, aim.quick ? "making stock files" : "making stock files and our own",
                         (k_stock_tokens + (aim.quick ? 0 : quantizing)) * token});
    m_planned.push_back({Stage::quality, "scoring each file", (k_scoring_tokens + answering) * token});
  }
  m_planned.push_back({Stage::devices, "timing files and settings", aim.quick ? aim.budget / 3 : aim.budget});

  std::vector<std::string> titles;
  std::ranges::transform(m_planned, std::back_inserter(titles), &Planned::title);
  note(fmt::format("Stages: {}.", join(titles, "; ")));
}

void Stages::begin(Stage stage) const {
  const auto found = std::ranges::find(m_planned, stage, &Planned::stage);
  if (found != m_planned.end()) {
    const Seconds left = std::accumulate(found, m_planned.end(), Seconds(0),
                                         [](Seconds sum, const Planned& each) { return sum + each.length; });
    note(fmt::format("Stage {} of {}: {}. The run needs roughly {} more, or less where work is saved.",
                     found - m_planned.begin() + 1, m_planned.size(), found->title, roughly(left)));
  }
}

} // namespace armdyno
