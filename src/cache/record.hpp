#pragma once

#include "util/json_fwd.hpp"

#include <filesystem>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

// How the cache tells that what it wrote is still there.
namespace armdyno {

// Of the pieces joined, as hex. It finds damage at the speed of memory, and is no defence against forgery.
std::string checksum(std::initializer_list<std::string_view> pieces);

// A record is a value stored with its checksum. Reading one that is missing or damaged gives nothing.
void write_record(const std::filesystem::path& path, const Json& value);
std::optional<Json> read_record(const std::filesystem::path& path);

struct FileIdentity {
  std::string inode;
  // Changes with any write, and with a restart, since a power cut can lose data and keep the times.
  std::string version;
};
// Empty, with errno set, if the file cannot be reached.
std::optional<FileIdentity> file_identity(const std::filesystem::path& path);

} // namespace armdyno
