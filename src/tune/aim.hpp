#pragma once

#include "results/estimates.hpp"
#include "results/run.hpp"
#include "util/interrupt.hpp"

#include <algorithm>

namespace armdyno {

// What one device's search is after, and within which limits.
struct Aim {
  Goal goal = Goal::turn;
  Runtime runtime = Runtime::server;
  Budget limits;
  int ctx = 2048;
  Seconds budget{900};
  bool quick = false;
  // Of the app's requests, those that the rig can replay; the last so many of them judge.
  int requests = 0;
  int judging_requests = 0;
  // A file that the search starts on, since it is there long before the others.
  std::optional<std::string> stand_in;

  Part part() const { return deciding_part(goal); }

  bool takes(const Knob::Field& setting) const {
    return std::ranges::find(knobs(), setting, &Knob::field)->is_in(runtime);
  }
  bool takes_kleidiai() const { return runtime != Runtime::llama_rn; }
};

} // namespace armdyno
