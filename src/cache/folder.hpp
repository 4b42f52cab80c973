#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

// The cache as a whole. ARMDYNO_CACHE may name a folder that also holds the user's files, so each of our entries is
// a folder <kind>/<id> with a mark in it, and nothing without that mark is ever counted or removed.
namespace armdyno {

// ARMDYNO_CACHE, else armdyno under user_cache_dir(). Once asked for, it is safe from `armdyno clean` until this
// process ends. Write in it only through cache/cache.hpp, cache/parts.hpp or cache_folder().
std::filesystem::path cache_dir();

// Makes an entry's folder, and returns the path of the mark in it.
std::filesystem::path mark_cache_entry(const std::string& kind, const std::string& id);

// An entry for loose files that nothing checks, such as keys.
std::filesystem::path cache_folder(const std::string& kind);

std::map<std::string, uint64_t> cache_bytes_by_kind();

// Keeps every other process out until this one ends. Throws SystemError if one is using the cache.
void claim_cache();
// Claims the cache, and removes every entry.
void empty_cache();

} // namespace armdyno
