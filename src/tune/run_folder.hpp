#pragma once

#include "measure/subject.hpp"
#include "results/output_folder.hpp"

namespace armdyno {

// A folder as the home of one run.
class RunFolder {
public:
  // Keeps a saved run with this key. Any other run moves to earlier/<its date>/, so nothing is overwritten. Throws
  // InputError if the folder holds files of a run's names that no run wrote, or has an input among them.
  RunFolder(OutputFolder& folder, const std::string& key, const std::vector<fs::path>& inputs);

  const std::optional<SavedRun>& saved() const { return m_saved; }

  // For a finished run whose model.gguf is gone or changed: puts it back if it is among these, and otherwise moves the
  // run aside. False unless it was put back.
  bool restore_model(const Subjects& files);

  // Samples hold only for the very files that they were taken on.
  fs::path journal(const std::string& serial, const std::vector<ModelFile>& files) const;
  // Starts the journal `to` with the samples that were taken when there was only this file, if any were.
  void carry_journal(const std::string& serial, const ModelFile& first, const fs::path& to) const;
  void drop_journals() const;

private:
  void move_aside(std::string_view why);

  OutputFolder& m_output;
  const fs::path& m_folder;
  std::optional<SavedRun> m_saved;
};

} // namespace armdyno
