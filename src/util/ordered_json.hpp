#pragma once

#include "util/json_fwd.hpp"

#include <cstdint>

namespace armdyno {

// The library's own conversions, without those that util/json.hpp adds for `Json` alone.
template <typename T, typename> struct StockSerializer : nlohmann::adl_serializer<T, StockSerializer<T, void>> {};

// JSON that keeps its keys in order. To use one, include util/json.hpp.
using OrderedJson = nlohmann::basic_json<nlohmann::ordered_map, std::vector, std::string, bool, int64_t, uint64_t,
                                         double, std::allocator, StockSerializer>;

} // namespace armdyno
