#include "protocol/names.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>

namespace armdyno {

size_t index_of_name(std::string_view name, std::span<const std::string_view> names) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) {
    throw std::runtime_error("the name '" + std::string(name) + "' is unknown");
  }
  return found - names.begin();
}

size_t read_name(const Json& json, std::span<const std::string_view> names) {
  return index_of_name(json.get<std::string>(), names);
}

} // namespace armdyno
