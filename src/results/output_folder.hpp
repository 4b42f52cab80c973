#pragma once

#include "util/file.hpp"

#include <map>

namespace armdyno {

// Sole use of a folder that we write into and the user may edit. A file there that differs from what we last wrote
// is never replaced: it moves under earlier/, with a note.
class OutputFolder {
public:
  // Creates the folder, and waits for any other writer.
  explicit OutputFolder(fs::path folder);

  const fs::path& path() const { return m_folder; }
  // `name` is relative to the folder.
  void write(const fs::path& name, std::string_view bytes);
  void copy(const fs::path& name, const fs::path& source);

private:
  void publish(const fs::path& name, const std::string& sha256, std::string_view bytes);
  void set_aside(const fs::path& name) const;

  fs::path m_folder;
  Fd m_lock;
  std::map<std::string, std::string> m_written; // hashes, by name
};

} // namespace armdyno
