#include "workload/read/fields.hpp"

#include "util/error.hpp"
#include "util/text.hpp"

#include <algorithm>
#include <cctype>

namespace armdyno {
namespace {

constexpr size_t k_max_label_bytes = 128;

bool same_key(std::string_view a, std::string_view b) {
  const auto next_letter = [](std::string_view& key) {
    while (key.starts_with('_') || key.starts_with('-') || key.starts_with(' ')) {
      key.remove_prefix(1);
    }
    if (key.empty()) {
      return -1;
    }
    const int letter = std::tolower(static_cast<unsigned char>(key.front()));
    key.remove_prefix(1);
    return letter;
  };
  for (int letter = next_letter(a); letter == next_letter(b); letter = next_letter(a)) {
    if (letter < 0) {
      return true;
    }
  }
  return false;
}

// What logs and data sets keep beside a request, in words or not.
bool is_bookkeeping(std::string_view key) {
  return is_one_of(key, {"metadata", "meta", "tags", "category", "topic", "model", "timestamp", "time", "date",
                         "created_at", "headers", "include", "annotations", "logprobs", "signature",
                         "thought_signature", "safety_settings", "stop_sequence", "rejected"});
}

// One ASCII word, or a date: an id or a label, and not something said.
bool is_label(const std::string& text) {
  const auto in_word = [](unsigned char letter) { return letter > ' ' && letter < 0x7F; };
  return text.size() <= k_max_label_bytes && !text.ends_with('?') &&
         (std::ranges::all_of(text, in_word) || text.find_first_not_of("0123456789 :+-./TZ") == std::string::npos);
}

} // namespace

// A list of single words may be the choices of a question.
bool holds_text(const OrderedJson& value) {
  if (value.is_string()) {
    return !is_label(value.get_ref<const std::string&>());
  }
  return value.is_structured() && std::ranges::any_of(value, [&](const OrderedJson& item) {
           return (value.is_array() && item.is_string()) || holds_text(item);
         });
}

OrderedJson parse_ordered_json(std::string_view text, std::string_view source) {
  parse_json(text, source); // for its limits and its errors
  return OrderedJson::parse(text);
}

LogPlace LogPlace::at_line(size_t index) const {
  return {fmt::format("{}, line {},", name, index + 1), static_cast<int>(index + 1), unused_keys};
}

void LogPlace::refuse(std::string_view cause, std::string_view remedy) const {
  constexpr std::string_view usual =
      R"(Give one request a line, as plain text or as {"messages": [{"role": "user", "content": "..."}]}.)";
  throw InputError(printable(fmt::format("{} {}", name, cause)), std::string(remedy.empty() ? usual : remedy));
}

bool is_one_of(std::string_view key, Keys keys) {
  return std::ranges::any_of(keys, [&](std::string_view known) { return same_key(key, known); });
}

const OrderedJson* find_field(const OrderedJson& json, Keys keys) {
  if (!json.is_object()) {
    return nullptr;
  }
  for (const std::string_view wanted : keys) {
    for (const auto& [key, value] : json.get_ref<const OrderedJson::object_t&>()) {
      if (!value.is_null() && same_key(key, wanted)) {
        return &value;
      }
    }
  }
  return nullptr;
}

Fields::Fields(const OrderedJson& object, const LogPlace& place, std::string_view what) : m_place(place) {
  if (!object.is_object()) {
    place.refuse(fmt::format("has {} where {} should be", object.type_name(), what));
  }
  for (const auto& [key, value] : object.get_ref<const OrderedJson::object_t&>()) {
    const bool blank = value.empty() || (value.is_string() && value.get_ref<const std::string&>().empty());
    if (!blank) {
      m_left.push_back({key, &value});
    }
  }
}

std::vector<Fields::Field>::const_iterator Fields::find(Keys keys) const {
  for (const std::string_view wanted : keys) {
    const auto found = std::ranges::find_if(m_left, [&](const Field& field) { return same_key(field.key, wanted); });
    if (found != m_left.end()) {
      return found;
    }
  }
  return m_left.end();
}

const OrderedJson* Fields::peek(Keys keys) const {
  const auto found = find(keys);
  return found != m_left.end() ? found->value : nullptr;
}

const OrderedJson* Fields::take(Keys keys) {
  const auto found = find(keys);
  if (found == m_left.end()) {
    return nullptr;
  }
  m_last = *found;
  m_left.erase(found);
  return m_last.value;
}

std::string Fields::take_text(Keys keys) {
  const OrderedJson* value = take(keys);
  return value != nullptr ? text_in(*value) : "";
}

OrderedJson Fields::take_list(Keys keys) {
  const OrderedJson* value = take(keys);
  if (value == nullptr) {
    return OrderedJson::array();
  }
  OrderedJson list = value->is_string() ? parse_ordered_json(value->get_ref<const std::string&>(),
                                                             fmt::format("{} under \"{}\",", m_place.name, m_last.key))
                                        : *value;
  if (!list.is_array()) {
    refuse_last("a list");
  }
  return list;
}

void Fields::set_aside(Keys keys) {
  while (take(keys) != nullptr) {
    m_place.unused_keys->emplace(m_last.key);
  }
}

void Fields::finish() const {
  for (const auto& [key, value] : m_left) {
    if (!is_bookkeeping(key) && holds_text(*value)) {
      m_place.refuse(fmt::format("has text under \"{:.40}\" that would be left out of the request", key),
                     R"(If the model should see it, put it in the prompt. If not, remove it or name it "metadata".)");
    }
    m_place.unused_keys->emplace(key);
  }
}

void Fields::refuse_last(std::string_view expected, std::string_view remedy) const {
  const char* found = m_last.value->type_name();
  m_place.refuse(fmt::format("has {} where {} should be, under \"{}\"", found, expected, m_last.key), remedy);
}

std::string Fields::text_in(const OrderedJson& value) const {
  if (value.is_string()) {
    return value;
  }
  if (value.is_array()) {
    std::vector<std::string> parts;
    for (const OrderedJson& part : value) {
      parts.push_back(text_in(part));
    }
    return join(parts, "\n");
  }
  if (find_field(value, {"text", "parts", "content"}) == nullptr) {
    m_place.refuse(fmt::format("has {} where text should be, under \"{}\"", value.type_name(), m_last.key));
  }
  Fields part(value, m_place, "text");
  part.take({"type"});
  part.take({"role"});
  std::string text = part.take_text({"text", "parts", "content"});
  part.finish();
  return text;
}

} // namespace armdyno
