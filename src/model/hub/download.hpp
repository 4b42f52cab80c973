#pragma once

#include "model/hub/client.hpp"

#include <filesystem>

namespace armdyno {

// Downloads `path` to `blob`, which appears only once its hash is right. What has arrived is kept beside it
// through any failure, and the next call goes on from there. The caller holds the blob's lock.
void download_blob(HubClient& hub, const std::string& commit, const std::string& path, const HubFile& expected,
                   const std::filesystem::path& blob);

} // namespace armdyno
