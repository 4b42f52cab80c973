#pragma once

#include "util/json_fwd.hpp"

#include <nlohmann/json.hpp>

#include <filesystem>
#include <limits>
#include <optional>
#include <string>
#include <string_view>

namespace armdyno {
// Throws Json::exception, as the library does for a value of the wrong type.
void require_whole_number(const Json& json, int64_t least, uint64_t most);
} // namespace armdyno

template <typename T> struct nlohmann::adl_serializer<std::optional<T>> {
  static void to_json(json& out, const std::optional<T>& value) { out = value ? json(*value) : json(); }
  static void from_json(const json& in, std::optional<T>& value) {
    value = in.is_null() ? std::nullopt : std::optional<T>(in.get<T>());
  }
};

// The library would cast any number to the type asked for, so that 2^32 + 1 became 1.
template <typename T>
struct nlohmann::adl_serializer<T, std::enable_if_t<std::is_integral_v<T> && !std::is_same_v<T, bool>>> {
  static void to_json(json& out, T value) { nlohmann::to_json(out, value); }
  static void from_json(const json& in, T& value) {
    armdyno::require_whole_number(in, std::numeric_limits<T>::min(), std::numeric_limits<T>::max());
    nlohmann::from_json(in, value);
  }
};

#define ARMDYNO_READ_FIELD(field)                                                                                      \
  if (const auto found = nlohmann_json_j.find(#field); found != nlohmann_json_j.end()) {                               \
    found->get_to(nlohmann_json_t.field);                                                                              \
  }

// Keys are the field names. A missing key keeps the field's default, and an empty optional is null.
#define ARMDYNO_DEFINE_JSON(Type, ...)                                                                                 \
  void to_json(armdyno::Json& nlohmann_json_j, const Type& nlohmann_json_t) {                                          \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(NLOHMANN_JSON_TO, __VA_ARGS__))                                           \
  }                                                                                                                    \
  void from_json(const armdyno::Json& nlohmann_json_j, Type& nlohmann_json_t) { /* NOLINT(bugprone-macro-*) */         \
    NLOHMANN_JSON_EXPAND(NLOHMANN_JSON_PASTE(ARMDYNO_READ_FIELD, __VA_ARGS__))                                         \
  }

namespace armdyno {

constexpr int k_max_json_depth = 128;

// Call these rather than Json::parse and dump: they refuse deep nesting, never throw on bad UTF-8 when
// writing, and are compiled once. Bad text is an InputError that names `source`. A byte-order mark is fine.
Json parse_json(std::string_view text, std::string_view source);
Json read_json_file(const std::filesystem::path& path);
std::string json_line(const Json& json);
std::string json_document(const Json& json);

} // namespace armdyno
