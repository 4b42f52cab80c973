#pragma once

#include "util/json_fwd.hpp"

#include <string>
#include <string_view>

namespace armdyno {

// Names an entry of the cache by all that it was made from, this llama.cpp included.
struct CacheKey {
  // The kind is a word that `armdyno clean` shows. `sources` stands for the code that makes the entry: see
  // embed_source_key in cmake/modules.cmake. `inputs` holds the ids or hashes of the entries and files that it reads.
  CacheKey(std::string entry_kind, std::string_view sources, const Json& inputs);

  std::string kind;
  std::string id;
};

} // namespace armdyno
