#include "results/run.hpp"
#include "util/file.hpp"
#include "util/json.hpp"

#include <fmt/core.h>
#include <gtest/gtest.h>

namespace armdyno {
namespace {

// Each file there is a real run in a format that was released. None may be edited.
TEST(SavedRuns, OfEveryReleasedFormatOpenWhole) {
  for (int version = 1; version <= k_format_version; ++version) {
    const fs::path path = fmt::format("tests/released_runs/format-{}.json", version);
    for (const Json& change : Json::diff(read_json_file(path), load_run(path).run)) {
      EXPECT_EQ(change.at("op"), "add") << path << " loses " << change.at("path");
    }
  }
}

} // namespace
} // namespace armdyno
