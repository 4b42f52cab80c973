#pragma once

#include "util/file.hpp"

#include <functional>
#include <vector>

// Looking through a developer's folders. What cannot be listed counts as empty.
namespace armdyno::doctor {

// Enough for a Gradle module in a cross-platform project.
constexpr int k_project_depth = 8;

// Calls `visit` on `folder` and those below it, but not below one that it says it has dealt with. Leaves out
// linked folders, .git and node_modules.
void walk(const fs::path& folder, const std::function<bool(const fs::path&)>& visit, int depth = k_project_depth);

// Sorted. At depth 0, the folder's own.
std::vector<fs::path> files_below(const fs::path& folder, int depth);

bool has_file(const fs::path& folder, const fs::path& name);

} // namespace armdyno::doctor
