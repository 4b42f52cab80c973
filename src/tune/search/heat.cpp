#include "tune/search/heat.hpp"

#include <cmath>

namespace armdyno {
namespace {

constexpr double k_memory_s = 45;
// Power goes with the cube of the clock, so a share of it could buy a third as much speed. Memory's speed does not
// follow, and the power is a guess, so under half of that is counted on.
constexpr double k_speed_per_power = 0.12;
// A device that has shown no caps may hide them, or reach them later.
constexpr double k_chance_of_unseen_throttling = 0.5;
constexpr double k_least_loss = 0.01;

} // namespace

Heat::Heat(const Space& space, const DeviceFacts& facts)
    : m_prefill_losses(space.placements().size()), m_decode_losses(space.placements().size()) {
  for (const Placement& placement : space.placements()) {
    m_powers.push_back(relative_power(placement, facts));
  }
}

void Heat::learn(const Point& point, const Sample& sample) {
  const double caps_khz = total_caps_khz(sample);
  m_highest_caps_khz = std::max(m_highest_caps_khz, caps_khz);
  const auto spend = [&](int tokens, std::optional<double> tok_s, size_t placement) {
    if (tok_s && caps_khz > 0) {
      const double kept = std::exp(-tokens / *tok_s / k_memory_s);
      m_recent_power = std::lerp(m_powers[placement], m_recent_power, kept);
      m_recent_loss = std::lerp(std::log(m_highest_caps_khz / caps_khz), m_recent_loss, kept);
    }
  };
  spend(sample.prompt_tokens, sample.prefill_tok_s, point.prefill);
  spend(sample.generate_tokens, sample.decode_tok_s, point.decode);
}

void Heat::reckon(const Forecast& forecast) {
  const auto found = forecast.best();
  const bool is_hot = m_recent_loss >= k_least_loss;
  m_was_hot |= is_hot;
  if (!found || (m_was_hot && !is_hot)) {
    return; // what was learnt while it was hot still holds
  }
  const Point& best = *found;
  const double decode_share = forecast.decode_share(best);
  const auto loss = [&](size_t decode, size_t prefill) {
    const double drawn = power(decode, prefill, decode_share);
    return is_hot ? std::max(0.0, m_recent_loss + k_speed_per_power * std::log(drawn / m_recent_power))
                  : k_chance_of_unseen_throttling * k_speed_per_power * std::log(drawn);
  };
  const double usual = loss(best.decode, best.prefill);
  for (size_t placement = 0; placement < m_powers.size(); ++placement) {
    m_decode_losses[placement] = (loss(placement, best.prefill) - usual) / decode_share;
    m_prefill_losses[placement] = (loss(best.decode, placement) - usual) / (1 - decode_share);
  }
}

Forecast Heat::sustained(Forecast forecast) const {
  for (size_t placement = 0; placement < m_powers.size(); ++placement) {
    forecast.prefill.of_placement[placement] -= m_prefill_losses[placement];
    forecast.decode.of_placement[placement] -= m_decode_losses[placement];
  }
  return forecast;
}

double Heat::throttled_s(const Forecast& forecast, const Point& point) const {
  return forecast.seconds(point) *
         std::pow(power(point.decode, point.prefill, forecast.decode_share(point)), k_speed_per_power);
}

double Heat::power(size_t decode, size_t prefill, double decode_share) const {
  return std::lerp(m_powers[prefill], m_powers[decode], decode_share);
}

} // namespace armdyno
