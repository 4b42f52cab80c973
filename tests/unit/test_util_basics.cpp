#include "util/byte_reader.hpp"
#include "util/hash.hpp"
#include "util/json.hpp"
#include "util/parallel.hpp"
#include "util/process.hpp"
#include "util/progress.hpp"
#include "util/spelling.hpp"
#include "util/text.hpp"
#include "util/units.hpp"

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include <csignal>
#include <thread>

namespace armdyno {
namespace {

using ::testing::ElementsAre;

TEST(Text, AnyWordSurvivesTheShell) {
  std::string everything;
  for (int byte = 1; byte < 256; ++byte) {
    everything += static_cast<char>(byte);
  }
  for (const std::string& word : {everything, std::string(), std::string("a=b"), std::string("$(id) `id` 'x'")}) {
    EXPECT_EQ(run_command({"sh", "-c", shell_command({"printf", "%s", word})}, Seconds(60)).out, word);
  }
}

RC_GTEST_PROP(Text, SplittingAndJoiningLosesNothing, (const std::string& text)) {
  const auto parts = split(text, 'a');
  RC_ASSERT(join({parts.begin(), parts.end()}, "a") == text);
}

TEST(Text, LinesTakeEitherEnding) {
  EXPECT_THAT(lines("a\r\n\r\nb\n"), ElementsAre("a", "", "b"));
  EXPECT_THAT(words("  a \t b\n"), ElementsAre("a", "b"));
  EXPECT_EQ(printable("a\033[2J\xC2\x9B"
                      "b\n\xC3\xA9"),
            "a[2Jb\n\xC3\xA9");
}

TEST(Spelling, ASlipGetsItsWordAndAnythingElseNone) {
  const std::vector<std::string> choices{"tune", "chat", "bench", "quantize", "max-kl", "max-ram"};
  for (const auto& [typed, meant] : {std::pair{"tnue", "tune"},
                                     {"Chat", "chat"},
                                     {"benchmark", "bench"},
                                     {"quant", "quantize"},
                                     {"max_kl", "max-kl"},
                                     {"maxram", "max-ram"},
                                     {"run", ""},
                                     {"", ""}}) {
    EXPECT_EQ(likely_meant(typed, choices).value_or(""), meant) << typed;
  }
}

TEST(Units, AreReadAsPeopleTypeThem) {
  EXPECT_EQ(parse_size("1.5 GB", ""), 1'500'000'000U);
  EXPECT_EQ(parse_size("2GiB", ""), 2147483648U);
  EXPECT_EQ(parse_size("800m", ""), 800'000'000U);
  EXPECT_EQ(parse_duration("1.5h", ""), Seconds(5400));
  EXPECT_DOUBLE_EQ(parse_share("10%", ""), 0.1);
  for (const char* ambiguous : {"4", "1,5G", "-1G", "0M", "", "nan"}) {
    EXPECT_THROW(parse_size(ambiguous, ""), InputError) << ambiguous;
  }
  EXPECT_THROW(parse_duration("15", ""), InputError);
  EXPECT_THROW(parse_share("10", ""), InputError);
  EXPECT_EQ(format_bytes(999'999'999), "1.0 GB");
  EXPECT_EQ(format_duration(Seconds(200)), "3 min 20 s");
}

TEST(Json, DeepNestingIsRefusedButBracketsInTextAreNot) {
  EXPECT_THROW(parse_json(std::string(100'000, '['), "x"), InputError);
  EXPECT_EQ(parse_json("\xEF\xBB\xBF\"\\\"" + std::string(500, '[') + "\"", "x").get<std::string>().size(), 501U);
}

TEST(File, OnlyCommitPublishes) {
  const TemporaryDirectory folder;
  write_file(folder.path() / "f", "old");
  AtomicFile(folder.path() / "f").write("new");
  EXPECT_EQ(read_file(folder.path() / "f"), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 1);
}

TEST(File, AWriterRemovesWhatKilledOnesLeftAndNothingElse) {
  const TemporaryDirectory folder;
  const auto entries = [&] { return std::distance(fs::directory_iterator(folder.path()), {}); };
  write_file(folder.path() / "0123456789abcdef.partial/theirs", "kept");
  write_file(folder.path() / "f.123-0.partial", "kept");
  AtomicFile live(folder.path() / "f");
  EXPECT_EXIT((AtomicFile(folder.path() / "f"), raise(SIGKILL)), testing::KilledBySignal(SIGKILL), "");
  EXPECT_EQ(entries(), 4);
  write_file(folder.path() / "f", "repeat");
  EXPECT_EQ(entries(), 4);
  live.write("live");
  live.commit();
  EXPECT_EQ(read_file(folder.path() / "f"), "live");
}

TEST(File, AnInputIsRefusedAsOutputHoweverItIsSpelled) {
  const TemporaryDirectory scratch;
  const fs::path& root = scratch.path();
  write_file(root / "a/b/model", "");
  fs::create_directory_symlink(root / "a/b", root / "folder");
  fs::create_symlink(root / "a/b/model", root / "soft");
  fs::create_hard_link(root / "a/b/model", root / "hard");
  for (const char* name :
       {"a/./b//model", "folder/model", "soft", "hard", "a/new/../b/model", "new/../folder/../b/model"}) {
    EXPECT_THROW(refuse_input_as_output(root / name, {root / "missing", root / "soft"}, "-o"), InputError) << name;
  }
  EXPECT_NO_THROW(refuse_input_as_output(root / "folder/other", {root / "a/b/model", root / "a/b"}, "-o"));
}

TEST(Progress, AnEstimateIsNeitherAbsurdNorStale) {
  const auto left = [](double done, double last_advance, double now) {
    return time_left({done, 100 - done, 100, Seconds(last_advance), Seconds(now)}).value_or(Seconds(-1)).count();
  };
  EXPECT_EQ(left(25, 60, 60), 180);
  EXPECT_EQ(left(25, 60, 65), 175);
  EXPECT_EQ(left(1e-5, 25, 25), -1);
  EXPECT_EQ(left(25, 60, 90), -1);
  EXPECT_EQ(left(99, 198, 201), -1);
  EXPECT_EQ(left(100, 60, 60), -1);
}

TEST(Process, LargeInputAndOutputDoNotDeadlock) {
  const std::string large(3'000'000, 'x');
  const auto result = run_command({"sh", "-c", "cat; echo oops >&2; exit 7"}, Seconds(120), large);
  EXPECT_EQ(result.out, large);
  EXPECT_EQ(result.err, "oops\n");
  EXPECT_EQ(result.exit_code, 7);
}

TEST(Process, ATimeOutKillsIt) {
  const auto result = run_command({"sleep", "100"}, Seconds(0.05));
  EXPECT_TRUE(result.timed_out);
  EXPECT_EQ(result.exit_code, 137);
}

TEST(ByteReader, SizesCannotOverflow) {
  ByteReader reader("12345678", "x");
  EXPECT_THROW(reader.take(uint64_t{1} << 61U, 8), InputError);
  EXPECT_THROW(reader.slice(UINT64_MAX, 2), InputError);
  EXPECT_EQ(reader.read<uint16_t>(), 0x3231);
}

TEST(Parallel, AnExceptionReachesTheCaller) {
  const auto fail_at_five = [](size_t index) {
    if (index == 5) {
      throw InputError("five", "");
    }
  };
  EXPECT_THROW(parallel_for(100, fail_at_five, 4), InputError);
}

TEST(Parallel, ABusyProgramIsLeftItsCore) {
  if (std::thread::hardware_concurrency() < 2) {
    GTEST_SKIP() << "there is one core";
  }
  const Process busy({"sh", "-c", "while :; do :; done"});
  unshared_threads();
  interruptible_sleep(Seconds(0.6));
  EXPECT_LT(unshared_threads(), std::thread::hardware_concurrency());
}

TEST(Json, ANumberIsReadAsAnIntegerOnlyIfThatHoldsIt) {
  const auto number = [](const char* text) { return parse_json(text, "test"); };
  EXPECT_EQ(number("576.0").get<int>(), 576);
  EXPECT_EQ(number("-2147483648").get<int>(), INT32_MIN);
  EXPECT_EQ(number("18446744073709551615").get<uint64_t>(), UINT64_MAX);
  for (const char* text : {"4294967872", "-2147483649", "4e30", "1.5"}) {
    EXPECT_THROW(number(text).get<int>(), Json::exception) << text;
  }
  for (const char* text : {"-1", "-1.0", "18446744073709551616"}) {
    EXPECT_THROW(number(text).get<uint64_t>(), Json::exception) << text;
  }
}

} // namespace
} // namespace armdyno
