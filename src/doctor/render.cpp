#include "doctor/diagnosis.hpp"

#include "util/json.hpp"
#include "util/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace armdyno::doctor {
namespace {

constexpr size_t k_id_width = 22;
constexpr size_t k_verdict_width = 16;
constexpr size_t k_text_width = 72;

std::string row(std::string_view id, std::string_view verdict, std::string_view text) {
  auto out = fmt::format("{:{}}{:{}}", id, k_id_width, verdict, k_verdict_width);
  size_t used = 0;
  for (const auto word : words(text)) {
    if (used > 0 && used + 1 + word.size() > k_text_width) {
      out += "\n" + std::string(k_id_width + k_verdict_width, ' ');
      used = 0;
    }
    out += fmt::format("{}{}", used > 0 ? " " : "", word);
    used += word.size() + (used > 0 ? 1 : 0);
  }
  return out + "\n";
}

std::string table(const Checks& checks) {
  std::vector<std::string> subjects;
  for (const auto& check : checks) {
    if (!std::ranges::contains(subjects, check.subject)) {
      subjects.push_back(check.subject);
    }
  }
  const auto label = [&](const std::string& subject) {
    return subjects.size() == 1 ? ""
                                : fmt::format("[{}] ", std::ranges::find(subjects, subject) - subjects.begin() + 1);
  };
  std::string text;
  for (const auto& subject : subjects) {
    text += label(subject) + subject + "\n";
  }
  text += "\n" + row("Check", "Verdict", "Evidence");
  for (const auto& check : checks) {
    const bool is_finding = check.outcome == Outcome::found;
    const auto verdict =
        is_finding ? "FOUND: " + name_of(check.severity) : replace_all(name_of(check.outcome), "-", " ");
    text += row(check.id, verdict, label(check.subject) + check.evidence);
    text += is_finding ? row("", "", "Cost: " + check.cost.text) : "";
  }
  return text;
}

// Unindented, to be pasted. Findings with the same fix share it.
std::string fixes(const Checks& checks) {
  std::string text;
  std::set<std::string> shown{""};
  for (const auto& check : checks) {
    if (!shown.insert(check.fix).second) {
      continue;
    }
    std::vector<std::string> ids;
    for (const auto& other : checks) {
      if (other.fix == check.fix && !std::ranges::contains(ids, other.id)) {
        ids.push_back(other.id);
      }
    }
    text += fmt::format("\nFix for {}:\n{}\n", join(ids, " and "), check.fix);
  }
  return text;
}

} // namespace

std::string render(const Diagnosis& diagnosis) {
  const auto& checks = diagnosis.checks;
  const auto count = [&](Outcome outcome) { return std::ranges::count(checks, outcome, &Check::outcome); };
  std::string text;
  for (const auto& device : diagnosis.devices) {
    text += "On " + device + "\n";
  }
  text += table(checks) + (diagnosis.skipped.empty() ? "" : "\nNot read:\n" + join(diagnosis.skipped, "\n") + "\n");
  text += fixes(checks) + (diagnosis.gap ? "\n" + describe(*diagnosis.gap) : "");
  return text + fmt::format("\n{} found, {} ruled out, {} unknown.{}\n", count(Outcome::found),
                            count(Outcome::ruled_out), count(Outcome::unknown),
                            count(Outcome::found) > 0 ? " Start with " + checks[0].id + "." : "");
}

void to_json(Json& json, const Diagnosis& diagnosis) {
  json["devices"] = diagnosis.devices;
  json["checks"] = diagnosis.checks;
  json["skipped"] = diagnosis.skipped;
  json["gap"] = diagnosis.gap;
}

} // namespace armdyno::doctor
