#include "results/output_folder.hpp"

#include "cache/file_hash.hpp"
#include "results/run.hpp"
#include "util/error.hpp"
#include "util/hash.hpp"
#include "util/progress.hpp"
#include "util/text.hpp"

#include <fmt/core.h>

namespace armdyno {
namespace {

// In sha256sum's form.
constexpr const char* k_record_name = ".armdyno-sha256";

} // namespace

OutputFolder::OutputFolder(fs::path folder) : m_folder(std::move(folder)) {
  if (fs::exists(m_folder) && !fs::is_directory(m_folder)) {
    throw InputError(m_folder.string() + " is not a folder", "Choose another --out.");
  }
  make_directories(m_folder);
  m_lock = lock_file(m_folder, m_folder.string());
  const std::string record = fs::exists(m_folder / k_record_name) ? read_file(m_folder / k_record_name) : "";
  for (const auto line : lines(record)) {
    if (const auto parts = words(line); parts.size() == 2) {
      m_written[std::string(parts[1])] = parts[0];
    }
  }
}

void OutputFolder::write(const fs::path& name, std::string_view bytes) {
  publish(name, sha256(bytes), bytes);
}

void OutputFolder::copy(const fs::path& name, const fs::path& source) {
  publish(name, file_sha256(source), MappedFile(source).bytes());
  file_sha256(m_folder / name); // remembered, so that a repeat need not read it
}

void OutputFolder::publish(const fs::path& name, const std::string& sha256, std::string_view bytes) {
  const fs::path file = m_folder / name;
  const std::string found = fs::is_regular_file(file) ? file_sha256(file) : "";
  std::string& written = m_written[name.string()];
  if (found != sha256) {
    if (fs::exists(fs::symlink_status(file)) && (found.empty() || found != written)) {
      set_aside(name);
    }
    write_file(file, bytes);
  }
  if (std::exchange(written, sha256) != sha256) {
    std::string record;
    for (const auto& [each, hash] : m_written) {
      record += fmt::format("{}  {}\n", hash, each);
    }
    write_file(m_folder / k_record_name, record);
  }
}

void OutputFolder::set_aside(const fs::path& name) const {
  fs::path place;
  for (int copy = 1; place.empty() || fs::exists(fs::symlink_status(place)); ++copy) {
    place = m_folder / k_earlier_name / fmt::format("edited-{}", copy) / name;
  }
  make_directories(place.parent_path());
  fs::rename(m_folder / name, place);
  note(fmt::format("{} was not as armdyno left it; it is now {}", (m_folder / name).string(), place.string()));
}

} // namespace armdyno
