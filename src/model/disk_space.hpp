#pragma once

#include <cstdint>
#include <filesystem>

namespace armdyno {

// Throws a SystemError if the disk that will hold `file` lacks room for `bytes` more, to fail before long work.
void require_disk_space(const std::filesystem::path& file, uint64_t bytes);

} // namespace armdyno
