#pragma once

#include "model/hub/client.hpp"

#include <filesystem>

namespace armdyno {

// Downloads `path` to `blob`, which appears only once its hash is right. What has arrived is kept beside it
// through any failure, and the next call goes on from there. The caller holds the blob's lock.
void download_blob(HubClient& hub, const std::string& commit, const std::string& path, const HubFile& expected,
                   const std::filesystem::path& blob);

// The blob that `file` links to, if it is a file of a snapshot in the hub's cache. A blob's name is its hash.
std::optional<std::filesystem::path> linked_blob(const std::filesystem::path& file);
// Whether it exists and its content still has that hash. Weights are read only if they changed since the last call.
bool is_intact(const std::filesystem::path& blob);

} // namespace armdyno
