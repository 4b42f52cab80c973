#pragma once

#include "cache/key.hpp"
#include "util/file.hpp"

namespace armdyno {

// An entry's folder, locked, and the record in it that says what it holds. For cache.cpp and parts.cpp.
class CacheEntry {
public:
  // Waits for any other holder, saying so.
  explicit CacheEntry(const CacheKey& key);

  fs::path folder() const { return m_mark.parent_path(); }
  // Empty if there is none. An entry whose record is damaged is discarded.
  std::optional<Json> record() const;
  void set_record(const Json& value) const;

  // Both empty the entry; discard() says that it was damaged.
  void clear() const;
  void discard() const;
  void unlock() { m_lock = Fd(); }

private:
  fs::path m_mark;
  Fd m_lock;
};

} // namespace armdyno
