#pragma once

#include <map>
#include <string>
#include <string_view>

namespace armdyno {

// Replaces each @NAME@ that `values` has, in one pass, so that nothing inside a value is taken for a placeholder.
std::string fill_placeholders(std::string_view text, const std::map<std::string_view, std::string>& values);

} // namespace armdyno
