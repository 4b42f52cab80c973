#pragma once

#include "util/json_fwd.hpp"

#include <functional>
#include <string_view>

namespace armdyno {

// What make() returned for this `kind` of result and these `inputs`, with this llama.cpp. It is called if the cache
// has no such entry, or one that is damaged or that `usable` refuses, and by one process at a time.
Json cached_result(std::string_view kind, const Json& inputs, const std::function<Json()>& make,
                   const std::function<bool(const Json&)>& usable = {});

} // namespace armdyno
