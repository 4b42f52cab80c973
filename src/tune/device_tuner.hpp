#pragma once

#include "tune/search/proof.hpp"

namespace armdyno {

// One device's whole search, in two halves so that several devices can agree on a file between them.
class DeviceTuner {
public:
  DeviceTuner(Lab& lab, Aim aim) : m_lab(lab), m_aim(std::move(aim)), m_judge(lab, m_aim) {}
  DeviceTuner(const DeviceTuner&) = delete;

  // If the aim has one. Needs no other file, and no scores.
  void time_stand_in();
  void survey();
  // For each file that qualifies here; larger is better.
  std::map<std::string, double> merit_by_file();

  struct Result {
    Candidate winner;
    Proof proof;
    std::string rule;
  };
  // Among all files, or with the one given. Absent if nothing qualifies.
  std::optional<Result> finish(const std::optional<std::string>& only_file);

  // Of the half that is running, from 0 to 1. The second is judged by the budget, and often ends sooner.
  double share_done() const;
  // The lab's, with what each misses.
  std::vector<Trial> trials() const;
  std::vector<std::string> notes() const;

private:
  std::optional<Result> search_and_prove(const std::vector<Candidate>& surveyed);
  std::string rule() const;

  Lab& m_lab;
  Aim m_aim;
  Judge m_judge;
  Survey m_survey;
  Seconds m_stand_in_length{0};
  int m_stand_in_blocks = 0;
  std::optional<Seconds> m_survey_length;
};

// The file with the best geometric mean of merit, among those that qualify on every device.
std::optional<std::string> common_file(const std::vector<std::map<std::string, double>>& merits);

} // namespace armdyno
