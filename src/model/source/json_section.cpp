#include "model/source/json_section.hpp"

#include "model/source/stand_ins.hpp"
#include "util/error.hpp"
#include "util/json.hpp"
#include "util/text.hpp"

#include <cfloat>
#include <climits>
#include <cmath>

namespace armdyno {
namespace {

constexpr const char* k_remedy = "Correct the file, or fetch it again from the original model.";

using TypeTest = bool (Json::*)() const noexcept;

const Json* find_typed(const JsonSection& section, const std::string& key, TypeTest has_type, const char* expected) {
  const Json* value = section.find(key);
  if (value != nullptr && !(value->*has_type)()) {
    section.refuse(key, expected);
  }
  return value;
}

const Json& list_of(const JsonSection& section, const std::string& key, TypeTest has_type, const char* expected) {
  static const Json none = Json::array();
  const Json* list = find_typed(section, key, &Json::is_array, expected);
  if (list != nullptr && !std::all_of(list->begin(), list->end(), std::mem_fn(has_type))) {
    section.refuse(key, expected);
  }
  return list != nullptr ? *list : none;
}

} // namespace

JsonSection::JsonSection() : m_object(std::make_shared<Json>(Json::object())) {}

JsonSection::JsonSection(std::shared_ptr<const Json> object, std::string source)
    : m_object(std::move(object)), m_source(std::move(source)) {}

JsonSection::JsonSection(std::string_view text, const std::string& source) : m_source(source) {
  refuse_stand_in(text, source);
  m_object = std::make_shared<Json>(parse_json(text, source));
  if (!m_object->is_object()) {
    throw InputError(fmt::format("{} holds a JSON {}, not an object", source, m_object->type_name()), k_remedy);
  }
}

bool JsonSection::empty() const {
  return m_object->empty();
}

std::vector<std::string> JsonSection::keys() const {
  std::vector<std::string> names;
  for (const auto& [name, value] : m_object->get_ref<const Json::object_t&>()) {
    names.push_back(name);
  }
  return names;
}

const Json* JsonSection::find(const std::string& key) const {
  const auto found = m_object->find(key);
  return found == m_object->end() || found->is_null() ? nullptr : &*found;
}

std::optional<int> JsonSection::count(const std::string& key) const {
  const auto number = real(key);
  if (number && (*number < 0 || *number > INT_MAX || *number != std::floor(*number))) {
    refuse(key, "a whole number from 0 to 2147483647");
  }
  return number ? std::optional(static_cast<int>(*number)) : std::nullopt;
}

std::optional<double> JsonSection::real(const std::string& key) const {
  const Json* value = find_typed(*this, key, &Json::is_number, "a number");
  return value != nullptr ? std::optional(value->get<double>()) : std::nullopt;
}

std::optional<float> JsonSection::positive(const std::string& key) const {
  const auto number = real(key);
  if (number && (*number < FLT_MIN || *number > FLT_MAX)) {
    refuse(key, "a number above 0");
  }
  return number ? std::optional(static_cast<float>(*number)) : std::nullopt;
}

std::optional<bool> JsonSection::flag(const std::string& key) const {
  const Json* value = find_typed(*this, key, &Json::is_boolean, "true or false");
  return value != nullptr ? std::optional(value->get<bool>()) : std::nullopt;
}

std::optional<std::string> JsonSection::text(const std::string& key) const {
  const Json* value = find_typed(*this, key, &Json::is_string, "a string");
  return value != nullptr ? std::optional(value->get<std::string>()) : std::nullopt;
}

std::vector<std::string> JsonSection::texts(const std::string& key) const {
  return list_of(*this, key, &Json::is_string, "a list of strings").get<std::vector<std::string>>();
}

JsonSection JsonSection::section(const std::string& key) const {
  const Json* value = find_typed(*this, key, &Json::is_object, "an object");
  return {value != nullptr ? std::shared_ptr<const Json>(m_object, value) : JsonSection().m_object, m_source};
}

std::vector<JsonSection> JsonSection::sections(const std::string& key) const {
  std::vector<JsonSection> items;
  for (const Json& item : list_of(*this, key, &Json::is_object, "a list of objects")) {
    items.push_back({std::shared_ptr<const Json>(m_object, &item), m_source});
  }
  return items;
}

JsonSection JsonSection::over(const JsonSection& fallback) const {
  auto merged = std::make_shared<Json>(fallback.json());
  for (const std::string& key : keys()) {
    if (const Json* value = find(key)) {
      (*merged)[key] = *value;
    }
  }
  return {merged, m_source};
}

void JsonSection::refuse(const std::string& key, std::string_view expected) const {
  constexpr size_t longest_shown = 80;
  const Json* value = find(key);
  const std::string shown =
      value != nullptr ? std::string(trim(json_line(*value).substr(0, longest_shown))) : "missing";
  throw InputError(
      fmt::format("{}: {} is {}, but should be {}", m_source, key.substr(0, longest_shown), shown, expected), k_remedy);
}

} // namespace armdyno
