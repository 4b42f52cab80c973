#include "cache/entry.hpp"

#include "cache/folder.hpp"
#include "cache/record.hpp"
#include "util/json.hpp"
#include "util/progress.hpp"

#include <fmt/core.h>

namespace armdyno {
namespace {

constexpr const char* k_record = "record";

} // namespace

CacheEntry::CacheEntry(const CacheKey& key)
    : m_mark(mark_cache_entry(key.kind, key.id)),
      m_lock(lock_file(m_mark, fmt::format("the cache's '{}' entry", key.kind))) {}

std::optional<Json> CacheEntry::record() const {
  auto value = read_record(folder() / k_record);
  if (!value && fs::exists(folder() / k_record)) {
    discard();
  }
  return value;
}

void CacheEntry::set_record(const Json& value) const {
  write_record(folder() / k_record, value);
}

void CacheEntry::clear() const {
  fs::remove(folder() / k_record); // first, so that a kill leaves nothing that looks damaged
  remove_all_but(m_mark);
}

void CacheEntry::discard() const {
  note(fmt::format("The cache's entry {} is damaged, so it is made again.", folder().string()));
  clear();
}

} // namespace armdyno
