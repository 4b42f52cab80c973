#pragma once

#include "util/interrupt.hpp"

#include <cstdint>
#include <string>
#include <string_view>

namespace armdyno {

// Decimal units, as in "92 MB" and "1.8 GB".
std::string format_bytes(uint64_t bytes);
// As in "45 s", "3 min 20 s" and "1 h 5 min".
std::string format_duration(Seconds duration);

// Each takes a positive amount, and otherwise throws an InputError that names `option`.
uint64_t parse_size(std::string_view text, std::string_view option);    // 800M, 1.5GB, 2GiB
Seconds parse_duration(std::string_view text, std::string_view option); // 90s, 15m, 1.5h
double parse_share(std::string_view text, std::string_view option);     // 10% or 0.1, both giving 0.1

// Throws InputError unless `max_kl` can be the value of --max-kl.
void check_max_kl(double max_kl);

} // namespace armdyno
