#pragma once

#include "tune/search/speed_model.hpp"

namespace armdyno {

// How many tokens of each phase the goal waits for.
struct Work {
  double prefill_tokens;
  double decode_tokens;
};

// The goal's time everywhere in a Space, by one account of both phases' speeds.
struct Forecast {
  const Space& space;
  Work work;
  Speeds prefill, decode;

  double prefill_s(const Point& point) const;
  double decode_s(const Point& point) const;
  double seconds(const Point& point) const { return prefill_s(point) + decode_s(point); }
  double decode_share(const Point& point) const { return decode_s(point) / seconds(point); }

  // Among the open setups that are `wanted`; absent if there are none.
  std::optional<Point> best(const std::function<bool(const Candidate&)>& wanted = {}) const;
};

} // namespace armdyno
