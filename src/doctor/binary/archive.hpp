#pragma once

#include "doctor/app.hpp"

#include <filesystem>

namespace armdyno::doctor {

constexpr uint64_t k_max_entry_bytes = 1ULL << 30U;
constexpr uint64_t k_max_expanded_bytes = 4ULL << 30U;
// Machine code shrinks about fourfold. Small archives, where padding can dominate, are exempt.
constexpr uint64_t k_max_expansion = 50;
constexpr uint64_t k_always_expanded_bytes = 32U << 20U;

struct ArchiveBytes {
  std::string_view bytes;
  std::string source;
};

bool is_zip(std::string_view bytes);

// The native code of one app: an APK and its splits, an .apks or .xapk bundle of them, an AAB, an AAR or any
// other zip file. Only the best architecture is unpacked. Damage and absurd expansion are InputErrors.
App inspect_archives(const std::vector<ArchiveBytes>& archives);
App inspect_archive_files(const std::vector<std::filesystem::path>& paths);

} // namespace armdyno::doctor
