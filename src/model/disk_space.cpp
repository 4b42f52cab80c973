#include "model/disk_space.hpp"

#include "util/error.hpp"
#include "util/units.hpp"

namespace armdyno {

void require_disk_space(const std::filesystem::path& file, uint64_t bytes) {
  std::error_code unknown;
  const auto disk = space(absolute(file).parent_path(), unknown);
  // Some network file systems report no capacity at all.
  if (!unknown && disk.capacity > 0 && disk.available < bytes) {
    throw SystemError(fmt::format("there is no space for {}: it needs {}, and {} is free", file.string(),
                                  format_bytes(bytes), format_bytes(disk.available)),
                      "Free some disk space (`armdyno clean` frees what armdyno stored) and run it again.");
  }
}

} // namespace armdyno
