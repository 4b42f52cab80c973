#include "cache/result_cache.hpp"

#include "util/file.hpp"
#include "util/hash.hpp"
#include "util/json.hpp"
#include "util/paths.hpp"
#include "util/version.hpp"

#include <fmt/core.h>

namespace armdyno {

Json cached_result(std::string_view kind, const Json& inputs, const std::function<Json()>& make,
                   const std::function<bool(const Json&)>& usable) {
  const std::string key = sha256(json_line({versions().armdyno, versions().llama_cpp, inputs})).substr(0, 32);
  const fs::path path = cache_dir() / "quality" / fmt::format("{}-{}.msgpack", kind, key);
  make_directories(path.parent_path());
  const Fd lock = lock_file(fs::path(path).replace_extension(".lock"), "another armdyno that works on this model");

  if (fs::exists(path)) {
    Json saved = Json::from_msgpack(read_file(path), true, false);
    if (!saved.is_discarded() && (!usable || usable(saved))) {
      return saved;
    }
  }
  Json result = make();
  std::string bytes;
  Json::to_msgpack(result, bytes);
  write_file(path, bytes);
  return result;
}

} // namespace armdyno
