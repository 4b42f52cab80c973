#pragma once

#include "tune/search/search.hpp"

namespace armdyno {

// Runs each finalist without a break, ending by `deadline` in device time, and returns them with the one that is
// fastest when hot as the winner.
Finalists choose_on_sustained_speed(Lab& lab, Judge& judge, const Aim& aim, Finalists finalists, Seconds deadline);

} // namespace armdyno
