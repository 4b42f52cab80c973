#include "tune/run_folder.hpp"

#include "util/error.hpp"
#include "util/hash.hpp"
#include "util/progress.hpp"

#include <algorithm>
#include <array>

namespace armdyno {
namespace {

// results.json goes last, so that a move which is cut short is taken up again.
constexpr std::array k_run_files{k_model_name, k_markdown_name, k_page_name,
                                 k_ship_name,  k_journals_name, k_results_name};

} // namespace

RunFolder::RunFolder(OutputFolder& folder, const std::string& key, const std::vector<fs::path>& inputs)
    : m_output(folder), m_folder(folder.path()) {
  for (const char* name : k_run_files) {
    refuse_input_as_output(m_folder / name, inputs, "--out");
    if (fs::is_directory(m_folder / name)) {
      for (const auto& entry : fs::recursive_directory_iterator(m_folder / name)) {
        refuse_input_as_output(entry.path(), inputs, "--out");
      }
    }
  }
  if (fs::exists(m_folder / k_run_files.back())) {
    try {
      m_saved = load_run(m_folder);
    } catch (const InputError& error) {
      throw InputError(error.what(), "Choose another --out, or remove that file.");
    }
    if (m_saved->run.key != key) {
      move_aside("with another model, device or options");
    }
    return;
  }
  for (const char* name : k_run_files) {
    if (fs::exists(m_folder / name)) {
      throw InputError(fmt::format("{} is not from a run, and would be replaced", (m_folder / name).string()),
                       "Choose another --out, or move it away.");
    }
  }
}

bool RunFolder::restore_model(const Subjects& files) {
  if (!m_saved || !m_saved->run.finished) {
    return false;
  }
  const Run& run = m_saved->run;
  for (const auto& [name, subject] : files) {
    if (run.recommendation && subject.file.sha256 == run.file(run.recommendation->model).sha256) {
      m_output.copy(k_model_name, subject.path);
      return true;
    }
  }
  move_aside(run.recommendation ? "whose file cannot be made again" : "that recommended nothing");
  return false;
}

void RunFolder::move_aside(std::string_view why) {
  std::string date = std::exchange(m_saved, std::nullopt)->run.created;
  std::erase_if(date, [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '-'; });
  fs::path place = m_folder / k_earlier_name / ("run-" + date);
  while (fs::exists(place / k_run_files.back())) {
    place += "+";
  }
  make_directories(place);
  for (const char* name : k_run_files) {
    if (fs::exists(m_folder / name)) {
      fs::rename(m_folder / name, place / name);
    }
  }
  note(fmt::format("{} held a run {}; it is now in {}", m_folder.string(), why, place.string()));
}

fs::path RunFolder::journal(const std::string& serial, const std::vector<ModelFile>& files) const {
  Hasher hasher;
  for (const ModelFile& file : files) {
    hasher.update(file.sha256);
  }
  return m_folder / k_journals_name / (hasher.update(serial).finish().substr(0, 16) + ".jsonl");
}

void RunFolder::carry_journal(const std::string& serial, const ModelFile& first, const fs::path& to) const {
  if (const fs::path from = journal(serial, {first}); fs::exists(from)) {
    write_file(to, read_file(from));
  }
}

void RunFolder::drop_journals() const {
  fs::remove_all(m_folder / k_journals_name);
}

} // namespace armdyno
