#pragma once

#include "doctor/checks/gap.hpp"

namespace armdyno::doctor {

struct Inquiry {
  std::vector<std::string> targets;
  std::optional<std::string> device;
  std::optional<std::string> prompts; // a log of the app's requests
  std::optional<int> pid;
  std::optional<double> observed_tok_s;
  bool pin_clocks = false;
};

struct Diagnosis {
  std::vector<std::string> devices; // those consulted, described
  Checks checks;                    // worst first
  std::vector<std::string> skipped; // what was not read, each after the target that holds it
  std::optional<Gap> gap;

  // Whether a finding is this severe or worse.
  bool reaches(Severity severity) const;
};
void to_json(Json& json, const Diagnosis& diagnosis);

// Gathers the evidence and judges it. With no target and no process, checks this machine and every phone.
Diagnosis diagnose(const Inquiry& inquiry);

// The elimination table, then the fixes.
std::string render(const Diagnosis& diagnosis);

} // namespace armdyno::doctor
