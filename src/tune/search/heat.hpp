#pragma once

#include "tune/search/forecast.hpp"

namespace armdyno {

// How far heat might change the order of two placements.
constexpr double k_heat_reach = 1.2;

// Samples of many placements share one temperature, so they hide that a frugal one would run at higher clocks if it
// ran alone. This allows for that, fully once the device is seen to cap its clocks.
class Heat {
public:
  Heat(const Space& space, const DeviceFacts& facts);

  // In the order that they were taken.
  void learn(const Point& point, const Sample& sample);
  // Prices each placement of one phase, with the other phase placed at its best.
  void reckon(const Forecast& forecast);
  // With the speeds that each placement would sustain.
  Forecast sustained(Forecast forecast) const;

  // In proportion to the goal's time on a device that is limited by power alone.
  double throttled_s(const Forecast& forecast, const Point& point) const;

private:
  double power(size_t decode, size_t prefill, double decode_share) const;

  std::vector<double> m_powers, m_prefill_losses, m_decode_losses; // by placement
  double m_highest_caps_khz = 0;
  double m_recent_loss = 0; // of clock, on the log scale
  double m_recent_power = 0;
  bool m_was_hot = false;
};

} // namespace armdyno
