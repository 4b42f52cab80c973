#pragma once

#include "util/json_fwd.hpp"

#include <array>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// An enum gets its names, in JSON and on the command line, from a function beside it:
//   constexpr std::array<std::string_view, 2> names_of(Side) { return {"left", "right"}; }
namespace armdyno {

template <typename Enum>
concept Named = requires(Enum value) { names_of(value); };

template <Named Enum> std::string name_of(Enum value) {
  return std::string(names_of(value).at(static_cast<size_t>(value)));
}

template <Named Enum> std::vector<std::string> all_names() {
  const auto names = names_of(Enum());
  return {names.begin(), names.end()};
}

// These throw std::runtime_error for a name that is not listed.
size_t index_of_name(std::string_view name, std::span<const std::string_view> names);
size_t read_name(const Json& json, std::span<const std::string_view> names);

template <Named Enum> Enum from_name(std::string_view name) {
  return static_cast<Enum>(index_of_name(name, names_of(Enum())));
}

template <Named Enum> void to_json(Json& json, Enum value) {
  json = name_of(value);
}

template <Named Enum> void from_json(const Json& json, Enum& value) {
  value = static_cast<Enum>(read_name(json, names_of(value)));
}

} // namespace armdyno
