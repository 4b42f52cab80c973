#include "cache/cache.hpp"
#include "cache/file_hash.hpp"
#include "cache/folder.hpp"
#include "cache/parts.hpp"
#include "util/error.hpp"
#include "util/hash.hpp"

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include <fstream>
#include <future>

namespace armdyno {
namespace {

std::vector<fs::path> files_under(const fs::path& folder) {
  std::vector<fs::path> files;
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file() && entry.file_size() > 0) {
      files.push_back(entry);
    }
  }
  std::ranges::sort(files);
  return files;
}

enum class Harm { flip, cut, remove };

// A flip keeps the size and the time of the last write.
void harm(const fs::path& file, Harm how, size_t where) {
  const auto written = fs::last_write_time(file);
  const std::string bytes = read_file(file);
  where %= bytes.size();
  if (how == Harm::flip) {
    std::fstream(file).seekp(static_cast<std::streamoff>(where)).put(static_cast<char>(~bytes[where]));
    fs::last_write_time(file, written);
  } else if (how == Harm::cut) {
    fs::resize_file(file, where);
  } else {
    fs::remove(file);
  }
}

class Cache : public testing::Test {
public:
  Cache() { setenv("ARMDYNO_CACHE", root.path().c_str(), 1); }

  void harm_any_file() const {
    const auto file = *rc::gen::elementOf(files_under(root.path()));
    harm(file, *rc::gen::element(Harm::flip, Harm::cut, Harm::remove), *rc::gen::arbitrary<size_t>());
  }

  CachedFile file_holding(const std::string& content) {
    return cached_file(key, "a.gguf", [&](const fs::path& path) {
      write_file(path, content);
      return Json{{"made", ++made}};
    });
  }

  TemporaryDirectory root;
  CacheKey key{"kind", "sources", {1, "input"}};
  int made = 0;
};

TEST_F(Cache, AKeyChangesWithEachOfItsParts) {
  const std::set<std::string> ids{
      key.id, CacheKey("other", "sources", {1, "input"}).id, CacheKey("kind", "edited", {1, "input"}).id,
      CacheKey("kind", "sources", {1, "\xFE"}).id, CacheKey("kind", "sources", {1, "\xFF"}).id};
  EXPECT_EQ(ids.size(), 5U);
}

RC_GTEST_FIXTURE_PROP(Cache, AResultIsMadeOnceAndAgainAfterAnyHarm, (const std::vector<std::string>& value)) {
  const auto result = [&] { return cached_json(key, [&] { return ++made, Json(value); }); };
  RC_ASSERT(result() == Json(value) && result() == Json(value) && made == 1);
  harm_any_file();
  RC_ASSERT(result() == Json(value) && made == 2);
}

RC_GTEST_FIXTURE_PROP(Cache, AFileIsMadeOnceAndAgainAfterAnyHarm, (const std::string& text)) {
  file_holding(text + ".");
  RC_ASSERT(file_holding("").note == Json({{"made", 1}}));
  harm_any_file();
  const auto again = file_holding(text + ".");
  RC_ASSERT(made == 2 && read_file(again.path) == text + "." && again.sha256 == sha256(text + "."));
}

RC_GTEST_FIXTURE_PROP(Cache, PartsResumeAndAllGoAfterAnyHarm, (const std::string& name, const std::string& text)) {
  {
    CachedParts parts(key);
    parts.put(name, {"replaced"});
    parts.put(name, {"head", text});
    parts.put(name + "2", {"head", text});
    parts.put(name + "3", {"removed"});
    parts.remove(name + "3");
  }
  RC_ASSERT(files_under(root.path()).size() == 3U);
  RC_ASSERT(CachedParts(key).get(name).bytes() == "head" + text);
  harm_any_file();
  const CachedParts parts(key);
  RC_ASSERT(!parts.has(name) && !parts.has(name + "2") && files_under(root.path()).size() == 1U);
}

TEST_F(Cache, ARememberedHashDoesNotHideDamage) {
  const std::string large(5U << 20U, 'x');
  harm(file_holding(large).path, Harm::flip, 3'000'000);
  testing::internal::CaptureStderr();
  EXPECT_EQ(file_sha256(file_holding(large).path), sha256(large));
  EXPECT_THAT(testing::internal::GetCapturedStderr(), testing::HasSubstr("is damaged, so it is made again"));
  for (const auto& memo : files_under(root.path() / "hashes")) {
    harm(memo, Harm::flip, 50);
  }
  EXPECT_EQ(file_holding(large).note["made"], 2);
}

TEST_F(Cache, WhatFailedOrIsRefusedIsNotKept) {
  const auto fail_halfway = [](const fs::path& path) -> Json {
    write_file(path, "half");
    throw SystemError("full", "");
  };
  EXPECT_THROW(cached_file(key, "a.gguf", fail_halfway), SystemError);
  EXPECT_THAT(files_under(root.path()), testing::IsEmpty());
  const auto count = [&] {
    return cached_json(key, [&] { return ++made; }, [](const Json& kept) { return kept > 1; });
  };
  EXPECT_THAT((std::vector<int>{count(), count(), count()}), testing::ElementsAre(1, 2, 2));
}

TEST_F(Cache, TwoThatWantOneEntryMakeItOnce) {
  auto other = std::async(std::launch::async, [&] { return file_holding("same"); });
  EXPECT_EQ(file_holding("same").note, other.get().note);
  EXPECT_EQ(made, 1);
}

TEST_F(Cache, OnlyWhatItRecordedIsCountedAndRemoved) {
  const auto entry = file_holding("ours").path.parent_path();
  fs::copy(entry, root.path() / "kind" / std::string(32, 'a'));
  write_file(root.path() / "converted/20240101123045123.gguf", "theirs");
  fs::create_directory_symlink(root.path() / "converted", entry / "link");
  const size_t files = files_under(root.path()).size();
  EXPECT_THAT(cache_bytes_by_kind(), testing::ElementsAre(testing::Pair("kind", 4 + fs::file_size(entry / "record"))));
  empty_cache();
  EXPECT_FALSE(fs::exists(entry));
  EXPECT_EQ(files_under(root.path()).size(), files - 2);
}

} // namespace
} // namespace armdyno
