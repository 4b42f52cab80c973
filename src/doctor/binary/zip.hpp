#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

struct zip;

namespace armdyno::doctor {

struct ZipEntry {
  uint64_t index = 0;
  std::string name;
  uint64_t bytes = 0; // unpacked, as declared
};

// A zip file in memory. Failures are InputErrors that name `source`. Not for two threads at once.
class Zip {
public:
  // `bytes` must outlive this.
  Zip(std::string_view bytes, std::string source);

  std::vector<ZipEntry> entries() const;
  // Fills `buffer` from the entry's start. If that is all of it, checks its size and checksum.
  void read(const ZipEntry& entry, char* buffer, uint64_t size) const;

private:
  std::string m_source;
  std::unique_ptr<zip, void (*)(zip*)> m_zip;
};

} // namespace armdyno::doctor
