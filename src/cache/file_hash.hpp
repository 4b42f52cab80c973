#pragma once

#include <filesystem>
#include <string>

namespace armdyno {

// Of any file. Remembered in the cache until the file is written to or this machine restarts, so asking again
// costs nothing.
std::string file_sha256(const std::filesystem::path& path);

} // namespace armdyno
