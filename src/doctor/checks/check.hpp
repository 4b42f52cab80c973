#pragma once

#include "util/json_fwd.hpp"

#include <optional>
#include <string>
#include <vector>

namespace armdyno::doctor {

// Both in order of concern.
enum class Outcome { ruled_out, unknown, found };
enum class Severity { none, minor, warning, error };

struct Cost {
  enum class Basis { unknown, published, predicted, measured, fatal };

  Basis basis = Basis::unknown;
  std::string text;
  std::optional<double> decode_factor; // how many times slower it makes generation, where that is known
};

// `what` starts with the figure, as in "37x in decode on a Pixel 4".
Cost published(const std::string& what, std::optional<double> decode_factor = {});
Cost predicted(const std::string& what, std::optional<double> decode_factor = {});
Cost measured(const std::string& what, std::optional<double> decode_factor = {});
Cost unmeasured(const std::string& what);
Cost fatal(const std::string& what);

// One row of the elimination table. Only a finding has a severity, a cost and a fix.
struct Check {
  std::string id;
  Outcome outcome = Outcome::unknown;
  std::string evidence;
  Severity severity = Severity::none;
  Cost cost;
  std::string fix;
  std::string subject; // the target or device that it is about
};
void to_json(Json& json, const Check& check);

using Checks = std::vector<Check>;

Check found(std::string id, Severity severity, std::string evidence, Cost cost, std::string fix);
Check ruled_out(std::string id, std::string evidence);
Check unknown(std::string id, std::string evidence);

// Whether `a` belongs above `b`: findings by severity and then cost, then unknowns, then what is ruled out.
bool worse(const Check& a, const Check& b);

std::string name_of(Outcome outcome);
std::string name_of(Severity severity);

// As in "42%".
std::string percent(double share);
// The first few, and how many more there are.
std::string list_some(std::vector<std::string> items, std::string_view separator = ", ");

} // namespace armdyno::doctor
