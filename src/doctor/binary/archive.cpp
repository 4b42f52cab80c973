#include "doctor/binary/archive.hpp"

#include "doctor/binary/elf.hpp"
#include "doctor/binary/layout.hpp"
#include "doctor/binary/library.hpp"
#include "doctor/binary/zip.hpp"
#include "util/file.hpp"
#include "util/parallel.hpp"
#include "util/progress.hpp"
#include "util/units.hpp"

#include <algorithm>
#include <atomic>
#include <deque>

namespace armdyno::doctor {
namespace {

struct Member {
  size_t archive;
  ZipEntry entry;
};

struct Contents {
  std::vector<ArchiveBytes> archives;
  std::deque<std::string> inner_archives; // what some of those point into
  std::vector<Member> code;
  std::vector<std::string> files;
};

// Counts what has been promised so far, and refuses before anything absurd is unpacked.
class ExpansionBudget {
public:
  explicit ExpansionBudget(const std::vector<ArchiveBytes>& archives) {
    for (const auto& archive : archives) {
      m_left += k_max_expansion * archive.bytes.size();
    }
    m_left = std::clamp(m_left, k_always_expanded_bytes, k_max_expanded_bytes);
  }

  void spend(const ZipEntry& entry, const std::string& source) {
    if (entry.bytes > std::min(m_left, k_max_entry_bytes)) {
      throw InputError(
          fmt::format("{} expands absurdly: {} alone would take {}", source, entry.name, format_bytes(entry.bytes)),
          fmt::format("The limits are {} a file, {} in all, and {} times the archive's size. If it is "
                      "sound, unpack it yourself and name the library.",
                      format_bytes(k_max_entry_bytes), format_bytes(k_max_expanded_bytes), k_max_expansion));
    }
    m_left -= entry.bytes;
  }

private:
  uint64_t m_left = 0;
};

bool holds_code(const Zip& zip, const ZipEntry& entry) {
  if (has_library_name(entry.name)) {
    return !entry.name.starts_with("BUNDLE-METADATA/") && !entry.name.starts_with("__MACOSX/");
  }
  std::string start(SELFMAG, '\0');
  if (file_name(entry.name).contains(".") || entry.bytes <= start.size()) {
    return false;
  }
  zip.read(entry, start.data(), start.size());
  return is_elf(start);
}

Contents list_contents(const std::vector<ArchiveBytes>& archives, ExpansionBudget& budget) {
  Contents contents{archives};
  for (size_t index = 0; index < contents.archives.size(); ++index) {
    const auto source = contents.archives[index].source;
    const Zip zip(contents.archives[index].bytes, source);
    const auto entries = zip.entries();
    const bool is_app =
        std::ranges::any_of(entries, [](auto& each) { return file_name(each.name) == "AndroidManifest.xml"; });
    for (const auto& entry : entries) {
      contents.files.push_back(entry.name);
      if (!is_app && index < archives.size() &&
          (entry.name.ends_with(".apk") || entry.name.ends_with(".aab") || entry.name.ends_with(".aar"))) {
        budget.spend(entry, source);
        auto& inner = contents.inner_archives.emplace_back(entry.bytes, '\0');
        zip.read(entry, inner.data(), inner.size());
        contents.archives.push_back({inner, source + ":" + entry.name});
      } else if (holds_code(zip, entry)) {
        contents.code.push_back({index, entry});
      }
    }
  }
  return contents;
}

std::vector<Library> inspect_members(const Contents& contents) {
  std::vector<Library> libraries(contents.code.size());
  double total = 0;
  for (const auto& member : contents.code) {
    total += member.entry.bytes;
  }
  Progress progress("Reading libraries", total);
  std::atomic<size_t> next = 0;
  // Opening an archive takes time in proportion to its entries, so each worker does it once.
  parallel_for(std::min<size_t>({libraries.size(), size_t(host_threads()), 4}), [&](size_t) {
    std::map<size_t, Zip> zips;
    for (size_t index = next++; index < libraries.size(); index = next++) {
      check_interrupt();
      const auto& [archive, entry] = contents.code[index];
      const auto& [bytes, source] = contents.archives[archive];
      const auto buffer = std::make_unique_for_overwrite<char[]>(entry.bytes);
      zips.try_emplace(archive, bytes, source).first->second.read(entry, buffer.get(), entry.bytes);
      libraries[index] = inspect_library({buffer.get(), entry.bytes}, entry.name, source + ":" + entry.name);
      progress.advance(entry.bytes);
    }
  });
  return libraries;
}

} // namespace

bool is_zip(std::string_view bytes) {
  return bytes.starts_with("PK\x03\x04") || bytes.starts_with("PK\x05\x06");
}

App inspect_archives(const std::vector<ArchiveBytes>& archives) {
  ExpansionBudget budget(archives);
  auto contents = list_contents(archives, budget);
  std::vector<std::string> code;
  std::ranges::transform(contents.code, std::back_inserter(code), [](auto& member) { return member.entry.name; });
  App app = outline_app(contents.files, code);
  std::erase_if(contents.code, [&](const Member& member) { return !is_to_be_read(member.entry.name, app); });
  for (const auto& member : contents.code) {
    budget.spend(member.entry, contents.archives[member.archive].source);
  }
  for (auto& library : inspect_members(contents)) {
    app.add(std::move(library));
  }
  return app;
}

App inspect_archive_files(const std::vector<fs::path>& paths) {
  std::deque<MappedFile> files;
  std::vector<ArchiveBytes> archives;
  archives.reserve(paths.size());
  for (const auto& path : paths) {
    archives.push_back({files.emplace_back(path).bytes(), path});
  }
  return inspect_archives(archives);
}

} // namespace armdyno::doctor
