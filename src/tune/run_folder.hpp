#pragma once

#include "results/run.hpp"
#include "util/file.hpp"

namespace armdyno {

// Sole use of a folder for one run.
class RunFolder {
public:
  // Keeps a saved run with this key. Any other run moves to earlier/<its date>/, so nothing is overwritten. Throws
  // InputError if the folder holds files of a run's names that no run wrote, or holds the model being tuned.
  RunFolder(fs::path folder, const std::string& key, const fs::path& input_gguf);

  const std::optional<Run>& saved() const { return m_saved; }
  // Samples hold only for the very files that they were taken on.
  fs::path journal(const std::string& serial, const std::vector<ModelFile>& files) const;
  void drop_journals() const;

private:
  void move_aside(const Run& run) const;

  fs::path m_folder;
  Fd m_lock;
  std::optional<Run> m_saved;
};

} // namespace armdyno
