#pragma once

#include <filesystem>

// One lock for the whole process, on the cache's folder itself. It lasts until the process ends.
namespace armdyno {

// Says that this process uses the cache, waiting while another process empties it. Only the first call costs
// anything. Does nothing if the folder cannot be made.
void share_cache(const std::filesystem::path& cache);

// Keeps every other process out. False if one is using the cache.
bool try_claim_cache(const std::filesystem::path& cache);

} // namespace armdyno
