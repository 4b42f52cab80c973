#include "cache/key.hpp"

#include "util/hash.hpp"
#include "util/json.hpp"
#include "util/version.hpp"

namespace armdyno {

CacheKey::CacheKey(std::string entry_kind, std::string_view sources, const Json& inputs) : kind(std::move(entry_kind)) {
  std::string bytes; // not JSON text, in which all invalid UTF-8 would look alike
  Json::to_msgpack(Json::array({kind, sources, versions().llama_cpp, inputs}), bytes);
  id = sha256(bytes).substr(0, 32);
}

} // namespace armdyno
