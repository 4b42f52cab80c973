#pragma once

#include "measure/rig.hpp"
#include "util/file.hpp"

#include <deque>
#include <functional>

namespace armdyno {

// Saves each reading of another rig as it arrives. A search is a function of its readings, so answering from
// the saved ones brings an interrupted search back to where it stopped. Saved readings that no longer match the
// questions are dropped. A failure whose cause may have passed, such as a full phone, is tried again.
class JournalRig : public Rig {
public:
  JournalRig(Rig& live, fs::path path);

  Reading time(const Candidate& candidate, const Probe& probe) override;
  Reading replay(const Candidate& candidate, const Stretch& stretch) override;
  Reading score(const Candidate& candidate, int tokens) override;
  Reading cool_down(Seconds limit) override;

  size_t saved_readings() const { return m_saved.size(); }

private:
  std::optional<Reading> next_saved(const Json& question) const;
  Reading answer(const Json& question, const std::function<Reading()>& ask_live);

  Rig& m_live;
  fs::path m_path;
  Fd m_file;
  std::deque<std::string> m_saved;
  uint64_t m_answered_bytes = 0;
};

} // namespace armdyno
