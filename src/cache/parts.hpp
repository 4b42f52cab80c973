#pragma once

#include "cache/entry.hpp"

#include <initializer_list>
#include <map>
#include <mutex>

namespace armdyno {

// An entry of the cache that is made in named parts, so that killed work resumes. A part appears whole or not at
// all, and any text is a fine name. Safe from any thread.
class CachedParts {
public:
  // Waits until no other process is adding parts, and checks those that are there. Later parts build on earlier
  // ones, so if one is damaged or missing, all are dropped, with a note.
  explicit CachedParts(const CacheKey& key);

  bool has(std::string_view name) const;
  // Starts on a page boundary. Throws std::out_of_range unless has(name).
  MappedFile get(std::string_view name) const;

  // Stores the pieces joined, in place of any part of that name.
  void put(std::string_view name, std::initializer_list<std::string_view> pieces);
  void remove(std::string_view name);
  void clear();

  // Lets other processes open the entry. After this, only read it.
  void unlock() { m_entry.unlock(); }

private:
  struct Part {
    std::string checksum;
    std::string version; // of its file, when that last had this checksum
  };

  fs::path path_of(std::string_view name, const Part& part) const;
  bool verify(std::string_view name, Part& part) const;
  void save() const;

  CacheEntry m_entry;
  mutable std::mutex m_mutex;
  std::map<std::string, Part> m_parts;
};

} // namespace armdyno
