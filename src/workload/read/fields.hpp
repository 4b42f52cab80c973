#pragma once

#include "util/json.hpp"
#include "util/ordered_json.hpp"

#include <set>
#include <string>
#include <vector>

namespace armdyno {

// As parse_json.
OrderedJson parse_ordered_json(std::string_view text, std::string_view source);

// Where in a file of requests something was found.
struct LogPlace {
  std::string name; // as in "log.jsonl, line 3,"
  int line = 0;
  std::set<std::string>* unused_keys = nullptr; // of the whole file

  // The place of a file's line, counted from 0.
  LogPlace at_line(size_t index) const;
  // Throws InputError. `cause` continues the sentence that `name` starts.
  [[noreturn]] void refuse(std::string_view cause, std::string_view remedy = {}) const;
};

// Keys match whatever their case and word separators: "topP", "top_p" and "Top P" are one.
using Keys = std::initializer_list<std::string_view>;
bool is_one_of(std::string_view key, Keys keys);

// The value of the first of `keys` that has one. Null if there is none, or if `json` is no object.
const OrderedJson* find_field(const OrderedJson& json, Keys keys);

// Whether a value says something, and is not only ids, labels, dates and numbers.
bool holds_text(const OrderedJson& value);

// A JSON object that knows which of its keys were read, so that no text in it is lost unnoticed.
class Fields {
public:
  // Refuses anything but an object. `what` names it, as in "a message".
  Fields(const OrderedJson& object, const LogPlace& place, std::string_view what);

  // As find_field, among the keys that are not yet taken and whose values are not empty.
  const OrderedJson* peek(Keys keys) const;
  const OrderedJson* take(Keys keys);
  // Takes a string, or parts that each hold text. Empty if there is none.
  std::string take_text(Keys keys);
  // Takes a list, which tables and ShareGPT files hold as JSON text. Empty if there is none.
  OrderedJson take_list(Keys keys);
  // Takes a value that the model never sees.
  void set_aside(Keys keys);
  // Refuses any text that is left, and sets ids, labels and numbers aside.
  void finish() const;

  // Throws InputError for the value that was taken last.
  [[noreturn]] void refuse_last(std::string_view expected, std::string_view remedy = {}) const;
  const LogPlace& place() const { return m_place; }

private:
  struct Field {
    std::string_view key;
    const OrderedJson* value;
  };

  std::vector<Field>::const_iterator find(Keys keys) const;
  std::string text_in(const OrderedJson& value) const;

  const LogPlace& m_place;
  std::vector<Field> m_left;
  Field m_last{};
};

} // namespace armdyno
