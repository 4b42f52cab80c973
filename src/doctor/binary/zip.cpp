#include "doctor/binary/zip.hpp"

#include "util/error.hpp"

#include <zip.h>

namespace armdyno::doctor {
namespace {

[[noreturn]] void refuse(const std::string& source, std::string_view reason) {
  throw InputError(fmt::format("{} is cut short or damaged: {}", source, reason), "Download or copy the file again.");
}

} // namespace

Zip::Zip(std::string_view bytes, std::string source) : m_source(std::move(source)), m_zip(nullptr, zip_discard) {
  zip_source_t* buffer = zip_source_buffer_create(bytes.data(), bytes.size(), 0, nullptr);
  m_zip.reset(zip_open_from_source(buffer, ZIP_RDONLY, nullptr));
  if (!m_zip) {
    zip_source_free(buffer);
    refuse(m_source, "the list of files that ends a zip archive cannot be read");
  }
}

std::vector<ZipEntry> Zip::entries() const {
  std::vector<ZipEntry> entries;
  for (zip_int64_t index = 0; index < zip_get_num_entries(m_zip.get(), 0); ++index) {
    zip_stat_t stat;
    if (zip_stat_index(m_zip.get(), index, ZIP_FL_ENC_RAW, &stat) != 0) {
      refuse(m_source, zip_strerror(m_zip.get()));
    }
    entries.push_back({stat.index, stat.name, stat.size});
  }
  return entries;
}

void Zip::read(const ZipEntry& entry, char* buffer, uint64_t size) const {
  const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> file(zip_fopen_index(m_zip.get(), entry.index, 0),
                                                               zip_fclose);
  if (!file) {
    throw InputError(fmt::format("cannot unpack {} from {}: {}", entry.name, m_source, zip_strerror(m_zip.get())),
                     "Unpack it yourself, and name the library.");
  }
  char excess = 0;
  if (zip_fread(file.get(), buffer, size) != static_cast<zip_int64_t>(size) ||
      (size == entry.bytes && zip_fread(file.get(), &excess, 1) != 0)) {
    refuse(m_source, entry.name + " does not match its declared size or checksum");
  }
}

} // namespace armdyno::doctor
