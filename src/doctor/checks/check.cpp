#include "doctor/checks/check.hpp"

#include "util/json.hpp"
#include "util/text.hpp"

#include <fmt/core.h>

#include <array>
#include <tuple>

namespace armdyno::doctor {

Cost published(const std::string& what, std::optional<double> decode_factor) {
  return {Cost::Basis::published, what + " (published, not measured here)", decode_factor};
}

Cost predicted(const std::string& what, std::optional<double> decode_factor) {
  return {Cost::Basis::predicted, what + " (predicted)", decode_factor};
}

Cost measured(const std::string& what, std::optional<double> decode_factor) {
  return {Cost::Basis::measured, what + " (measured here)", decode_factor};
}

Cost unmeasured(const std::string& what) {
  return {Cost::Basis::unknown, what + " (not measured)"};
}

Cost fatal(const std::string& what) {
  return {Cost::Basis::fatal, what};
}

Check found(std::string id, Severity severity, std::string evidence, Cost cost, std::string fix) {
  return {std::move(id), Outcome::found, std::move(evidence), severity, std::move(cost), std::move(fix)};
}

Check ruled_out(std::string id, std::string evidence) {
  return {std::move(id), Outcome::ruled_out, std::move(evidence)};
}

Check unknown(std::string id, std::string evidence) {
  return {std::move(id), Outcome::unknown, std::move(evidence)};
}

bool worse(const Check& a, const Check& b) {
  const auto rank = [](const Check& check) {
    return std::tuple(check.outcome, check.severity, check.cost.basis == Cost::Basis::fatal,
                      check.cost.decode_factor.value_or(1));
  };
  return rank(a) > rank(b);
}

std::string name_of(Outcome outcome) {
  return std::array{"ruled-out", "unknown", "found"}.at(static_cast<size_t>(outcome));
}

std::string name_of(Severity severity) {
  return std::array{"none", "minor", "warning", "error"}.at(static_cast<size_t>(severity));
}

std::string percent(double share) {
  return fmt::format("{:.0f}%", 100 * share);
}

std::string list_some(std::vector<std::string> items, std::string_view separator) {
  constexpr size_t most = 4;
  if (items.size() > most) {
    items[most - 1] = fmt::format("and {} more", items.size() - most + 1);
    items.resize(most);
  }
  return join(items, separator);
}

void to_json(Json& json, const Check& check) {
  constexpr std::array bases{"unknown", "published", "predicted", "measured", "fatal"};
  json["id"] = check.id;
  json["subject"] = check.subject;
  json["verdict"] = name_of(check.outcome);
  json["severity"] = name_of(check.severity);
  json["evidence"] = check.evidence;
  json["cost"] = check.cost.text;
  json["cost_basis"] = bases.at(static_cast<size_t>(check.cost.basis));
  json["decode_factor"] = check.cost.decode_factor;
  json["fix"] = check.fix;
}

} // namespace armdyno::doctor
