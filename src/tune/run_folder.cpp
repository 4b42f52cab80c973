#include "tune/run_folder.hpp"

#include "util/error.hpp"
#include "util/hash.hpp"
#include "util/paths.hpp"
#include "util/progress.hpp"

#include <algorithm>
#include <array>

namespace armdyno {
namespace {

constexpr const char* k_journals = "unfinished";
// results.json goes last, so that a move which is cut short is taken up again.
constexpr std::array k_run_files{k_model_name, k_markdown_name, k_page_name, k_ship_name, k_journals, k_results_name};

} // namespace

RunFolder::RunFolder(fs::path folder, const std::string& key, const fs::path& input_gguf)
    : m_folder(std::move(folder)) {
  if (fs::exists(m_folder) && !fs::is_directory(m_folder)) {
    throw InputError(m_folder.string() + " is not a folder", "Choose another --out.");
  }
  make_directories(m_folder);
  m_lock = lock_file(cache_dir() / "locks" / ("run-" + sha256(fs::canonical(m_folder).string())), m_folder.string());
  if (fs::exists(m_folder / k_model_name) && fs::equivalent(m_folder / k_model_name, input_gguf)) {
    throw InputError(fmt::format("the run would replace its own input, {}", input_gguf.string()),
                     "Choose another --out.");
  }
  if (fs::exists(m_folder / k_run_files.back())) {
    try {
      m_saved = load_run(m_folder).run;
    } catch (const InputError& error) {
      throw InputError(error.what(), "Choose another --out, or remove that file.");
    }
    if (m_saved->key != key) {
      move_aside(*std::exchange(m_saved, std::nullopt));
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

void RunFolder::move_aside(const Run& run) const {
  std::string date = run.created;
  std::erase_if(date, [](unsigned char letter) { return std::isalnum(letter) == 0 && letter != '-'; });
  fs::path place = m_folder / "earlier" / ("run-" + date);
  while (fs::exists(place / k_run_files.back())) {
    place += "+";
  }
  make_directories(place);
  for (const char* name : k_run_files) {
    if (fs::exists(m_folder / name)) {
      fs::rename(m_folder / name, place / name);
    }
  }
  note(fmt::format("{} held a run with another model, device or options; it is now in {}", m_folder.string(),
                   place.string()));
}

fs::path RunFolder::journal(const std::string& serial, const std::vector<ModelFile>& files) const {
  Hasher hasher;
  for (const ModelFile& file : files) {
    hasher.update(file.sha256);
  }
  return m_folder / k_journals / (hasher.update(serial).finish().substr(0, 16) + ".jsonl");
}

void RunFolder::drop_journals() const {
  fs::remove_all(m_folder / k_journals);
}

} // namespace armdyno
