#pragma once

#include "util/json_fwd.hpp"

#include <nlohmann/json.hpp>

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

template <typename T> struct nlohmann::adl_serializer<std::optional<T>> {
  static void to_json(json& out, const std::optional<T>& value) { out = value ? json(*value) : json(); }
  static void from_json(const json& in, std::optional<T>& value) {
    value = in.is_null() ? std::nullopt : std::optional<T>(in.get<T>());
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
