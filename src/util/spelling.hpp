#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace armdyno {

// The choice that `typed` is most likely a slip for or the start of, if any is close.
std::optional<std::string> likely_meant(std::string_view typed, const std::vector<std::string>& choices);

} // namespace armdyno
