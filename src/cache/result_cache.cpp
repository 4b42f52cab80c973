#include "cache/result_cache.hpp"

#include "cache/cache.hpp"
#include "util/version.hpp"

namespace armdyno {

Json cached_result(std::string_view kind, const Json& inputs, const std::function<Json()>& make,
                   const std::function<bool(const Json&)>& usable) {
  return cached_json({std::string(kind), versions().armdyno, inputs}, make, usable);
}

} // namespace armdyno
