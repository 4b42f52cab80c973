#pragma once

#include "cache/key.hpp"
#include "util/json.hpp"

#include <filesystem>
#include <functional>

// Keeps what was derived. make() is called by one process at a time, and only if the entry is missing, or damaged,
// which a note then says. If it throws, nothing is kept. For work that resumes, see cache/parts.hpp.
namespace armdyno {

// A stored result that `usable` refuses is made again too.
Json cached_json(const CacheKey& key, const std::function<Json()>& make,
                 const std::function<bool(const Json&)>& usable = {});

struct CachedFile {
  std::filesystem::path path;
  std::string sha256;
  Json note;
};

// make() writes the file at the path that it is given, which ends in `name`, and returns a small note on it, or null.
CachedFile cached_file(const CacheKey& key, const std::string& name,
                       const std::function<Json(const std::filesystem::path&)>& make);

} // namespace armdyno
