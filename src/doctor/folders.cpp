#include "doctor/folders.hpp"

#include "util/interrupt.hpp"

#include <algorithm>

namespace armdyno::doctor {

void walk(const fs::path& folder, const std::function<bool(const fs::path&)>& visit, int depth) {
  check_interrupt();
  if (visit(folder) || depth == 0) {
    return;
  }
  std::error_code unreadable;
  for (const auto& entry : fs::directory_iterator(folder, unreadable)) {
    const auto name = entry.path().filename();
    if (!entry.is_symlink(unreadable) && entry.is_directory(unreadable) && name != ".git" && name != "node_modules") {
      walk(entry.path(), visit, depth - 1);
    }
  }
}

std::vector<fs::path> files_below(const fs::path& folder, int depth) {
  std::vector<fs::path> files;
  const auto list = [&](const fs::path& each) {
    std::error_code unreadable;
    for (const auto& entry : fs::directory_iterator(each, unreadable)) {
      // macOS leaves a "._" twin of each file on foreign disks.
      if (entry.is_regular_file(unreadable) && !entry.path().filename().string().starts_with("._")) {
        files.push_back(entry);
      }
    }
    return false;
  };
  walk(folder, list, depth);
  std::ranges::sort(files);
  return files;
}

bool has_file(const fs::path& folder, const fs::path& name) {
  std::error_code unreadable;
  return is_regular_file(folder / name, unreadable);
}

} // namespace armdyno::doctor
