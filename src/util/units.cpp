#include "util/units.hpp"

#include "util/error.hpp"
#include "util/text.hpp"

#include <cmath>
#include <map>

namespace armdyno {
namespace {

using Units = std::map<std::string, double>;

double parse_amount(std::string_view text, const Units& units, double most, std::string_view option,
                    std::string_view examples) {
  const size_t unit_start = std::min(text.find_first_not_of("0123456789. "), text.size());
  const auto number = parse_number<double>(text.substr(0, unit_start));
  const auto unit = units.find(lowercase(trim(text.substr(unit_start))));
  if (!number || unit == units.end() || *number <= 0 || *number * unit->second > most) {
    throw InputError(fmt::format("{} cannot be '{}'", option, text), fmt::format("Write it like {}.", examples));
  }
  return *number * unit->second;
}

} // namespace

std::string format_bytes(uint64_t bytes) {
  const auto amount = static_cast<double>(bytes);
  if (amount >= 999.5e6) {
    return fmt::format("{:.1f} GB", amount / 1e9);
  }
  if (amount >= 999.5e3) {
    return fmt::format("{:.{}f} MB", amount / 1e6, amount < 10e6 ? 1 : 0);
  }
  return amount >= 1e3 ? fmt::format("{:.0f} kB", amount / 1e3) : fmt::format("{} B", bytes);
}

std::string format_duration(Seconds duration) {
  const long seconds = std::lround(duration.count());
  const auto pair = [](long large, const char* large_unit, long small, const char* small_unit) {
    return fmt::format(fmt::runtime(small == 0 ? "{} {}" : "{} {} {} {}"), large, large_unit, small, small_unit);
  };
  if (seconds >= 3600) {
    return pair(seconds / 3600, "h", seconds / 60 % 60, "min");
  }
  return seconds >= 60 ? pair(seconds / 60, "min", seconds % 60, "s") : fmt::format("{} s", seconds);
}

uint64_t parse_size(std::string_view text, std::string_view option) {
  static const Units units{{"b", 1},    {"k", 1e3}, {"kb", 1e3},     {"kib", 0x1p10}, {"m", 1e6},
                           {"mb", 1e6}, {"g", 1e9}, {"mib", 0x1p20}, {"gb", 1e9},     {"gib", 0x1p30}};
  // A bare number is refused unless it can only mean bytes.
  if (const auto bytes = parse_number<uint64_t>(text); bytes && *bytes >= 1'000'000) {
    return *bytes;
  }
  return std::llround(parse_amount(text, units, 1e15, option, "800M, 1.5GB or 2GiB"));
}

Seconds parse_duration(std::string_view text, std::string_view option) {
  static const Units units{{"s", 1}, {"sec", 1}, {"m", 60}, {"min", 60}, {"h", 3600}};
  return Seconds(parse_amount(text, units, 1e7, option, "90s, 15m or 1.5h"));
}

double parse_share(std::string_view text, std::string_view option) {
  static const Units units{{"%", 0.01}, {"", 1}};
  return parse_amount(text, units, 1, option, "10% or 0.1");
}

void check_max_kl(double max_kl) {
  if (!std::isfinite(max_kl) || max_kl <= 0) {
    throw InputError(fmt::format("--max-kl must be a number above 0, not {}", max_kl), "Try --max-kl 0.05.");
  }
}

} // namespace armdyno
