#pragma once

#include <nlohmann/json_fwd.hpp>

namespace armdyno {
using Json = nlohmann::json;
}

// In a header, after a struct. Its source file pairs this with ARMDYNO_DEFINE_JSON from util/json.hpp.
#define ARMDYNO_DECLARE_JSON(Type)                                                                                     \
  void to_json(armdyno::Json& json, const Type& value);                                                                \
  void from_json(const armdyno::Json& json, Type& value) /* NOLINT(bugprone-macro-parentheses) */
