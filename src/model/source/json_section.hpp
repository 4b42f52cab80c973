#pragma once

#include "util/json_fwd.hpp"

#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace armdyno {

// An object in a JSON file that somebody else wrote. A missing or null key is empty; a value of another type
// is an InputError that names the file and the key. Copies share the document.
class JsonSection {
public:
  // An object with no keys.
  JsonSection();
  JsonSection(std::string_view text, const std::string& source);

  const std::string& source() const { return m_source; }
  const Json& json() const { return *m_object; }
  bool empty() const;
  std::vector<std::string> keys() const;

  // Null if the key is missing or null.
  const Json* find(const std::string& key) const;
  std::optional<int> count(const std::string& key) const; // from 0 to INT_MAX
  std::optional<double> real(const std::string& key) const;
  std::optional<float> positive(const std::string& key) const;
  std::optional<bool> flag(const std::string& key) const;
  std::optional<std::string> text(const std::string& key) const;
  std::vector<std::string> texts(const std::string& key) const;
  JsonSection section(const std::string& key) const;
  std::vector<JsonSection> sections(const std::string& key) const;

  // This one's keys, and those of `fallback` where this has none or null.
  JsonSection over(const JsonSection& fallback) const;
  // "<source>: <key> is <its value>, but should be <expected>".
  [[noreturn]] void refuse(const std::string& key, std::string_view expected) const;

private:
  JsonSection(std::shared_ptr<const Json> object, std::string source);

  std::shared_ptr<const Json> m_object;
  std::string m_source;
};

} // namespace armdyno
