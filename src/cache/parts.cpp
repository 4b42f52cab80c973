#include "cache/parts.hpp"

#include "cache/record.hpp"
#include "util/interrupt.hpp"
#include "util/json.hpp"

#include <algorithm>
#include <set>

namespace armdyno {
namespace {

constexpr const char* k_parts_folder = "parts";

} // namespace

CachedParts::CachedParts(const CacheKey& key) : m_entry(key) {
  for (const Json& row : m_entry.record().value_or(Json::array())) {
    m_parts[row.at(0).get<std::string>()] = {row.at(1), row.at(2)};
  }
  if (!std::ranges::all_of(m_parts, [&](auto& named) { return verify(named.first, named.second); })) {
    m_parts.clear();
    m_entry.discard();
  }
  // A killed run may have left files that it had not yet recorded.
  std::set<fs::path> recorded;
  for (const auto& [name, part] : m_parts) {
    recorded.insert(path_of(name, part));
  }
  std::error_code none_yet;
  for (const auto& file : fs::directory_iterator(m_entry.folder() / k_parts_folder, none_yet)) {
    if (!recorded.contains(file)) {
      fs::remove_all(file);
    }
  }
  save();
}

// Named after the content too, so that the part which this one replaces stays whole until the record changes.
fs::path CachedParts::path_of(std::string_view name, const Part& part) const {
  return m_entry.folder() / k_parts_folder / checksum({name, part.checksum});
}

bool CachedParts::verify(std::string_view name, Part& part) const {
  check_interrupt();
  const auto path = path_of(name, part);
  const auto identity = file_identity(path);
  if (!identity || (identity->version != part.version && checksum({MappedFile(path).bytes()}) != part.checksum)) {
    return false;
  }
  part.version = identity->version;
  return true;
}

void CachedParts::save() const {
  Json rows = Json::array();
  for (const auto& [name, part] : m_parts) {
    rows.push_back({name, part.checksum, part.version});
  }
  m_entry.set_record(rows);
}

bool CachedParts::has(std::string_view name) const {
  const std::scoped_lock lock(m_mutex);
  return m_parts.contains(std::string(name));
}

MappedFile CachedParts::get(std::string_view name) const {
  const std::scoped_lock lock(m_mutex);
  return MappedFile(path_of(name, m_parts.at(std::string(name))));
}

void CachedParts::put(std::string_view name, std::initializer_list<std::string_view> pieces) {
  Part part{.checksum = checksum(pieces)};
  const auto path = path_of(name, part);
  AtomicFile file(path);
  for (const auto piece : pieces) {
    file.write(piece);
  }
  const std::scoped_lock lock(m_mutex);
  file.commit();
  part.version = file_identity(path).value_or(FileIdentity()).version;
  const Part replaced = std::exchange(m_parts[std::string(name)], part);
  save();
  if (replaced.checksum != part.checksum) {
    fs::remove(path_of(name, replaced));
  }
}

void CachedParts::remove(std::string_view name) {
  const std::scoped_lock lock(m_mutex);
  if (const auto removed = m_parts.extract(std::string(name))) {
    save();
    fs::remove(path_of(name, removed.mapped()));
  }
}

void CachedParts::clear() {
  const std::scoped_lock lock(m_mutex);
  m_parts.clear();
  m_entry.clear();
}

} // namespace armdyno
