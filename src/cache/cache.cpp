#include "cache/cache.hpp"

#include "cache/entry.hpp"
#include "cache/file_hash.hpp"

namespace armdyno {

Json cached_json(const CacheKey& key, const std::function<Json()>& make,
                 const std::function<bool(const Json&)>& usable) {
  const CacheEntry entry(key);
  if (auto stored = entry.record(); stored && (!usable || usable(*stored))) {
    return std::move(*stored);
  }
  Json result = make();
  entry.set_record(result);
  return result;
}

CachedFile cached_file(const CacheKey& key, const std::string& name, const std::function<Json(const fs::path&)>& make) {
  const CacheEntry entry(key);
  CachedFile file{.path = entry.folder() / name};
  if (const auto stored = entry.record()) {
    file.sha256 = stored->at("sha256");
    file.note = stored->at("note");
    if (fs::exists(file.path) && file_sha256(file.path) == file.sha256) {
      return file;
    }
    entry.discard();
  }
  entry.clear(); // what a killed run left
  try {
    file.note = make(file.path);
  } catch (...) {
    entry.clear();
    throw;
  }
  file.sha256 = file_sha256(file.path);
  entry.set_record({{"sha256", file.sha256}, {"note", file.note}});
  return file;
}

} // namespace armdyno
