#include "report/markup.hpp"
#include "report/report.hpp"
#include "report/wording.hpp"
#include "util/text.hpp"

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include <set>

namespace armdyno::report {
namespace {

using testing::HasSubstr;
using testing::Not;

Trial timed_trial() {
  return {.device = "local",
          .model = "a.gguf",
          .build = "x86-avx2",
          .settings = {.threads = 2, .batch_threads = 4},
          .prefill_tok_s = 412.3,
          .decode_tok_s = 31.04,
          .prefill_interval_tok_s = Interval{409, 415},
          .decode_interval_tok_s = Interval{30.4, 31.6},
          .first_token_ms = 620,
          .load_ms = 1500,
          .peak_memory_bytes = 470'000'000,
          .file_bytes = 301'000'000,
          .bandwidth_share = 0.81,
          .compute_share = 0.4};
}

TEST(ReportWording, FiguresKeepThreeDigits) {
  EXPECT_EQ(number(1234.5), "1234");
  EXPECT_EQ(number(99.97), "100");
  EXPECT_EQ(number(9.999), "10.0");
  EXPECT_EQ(number(0.523), "0.52");
  EXPECT_EQ(milliseconds_cell(999.6).text, "1.00 s");
}

TEST(ReportWording, RoundingClaimsNoMoreThanWasMeasured) {
  EXPECT_EQ(margin(500, Interval{499.9, 500.1}), "± 1");
  EXPECT_EQ(percent(0.996), "99.6%");
  EXPECT_EQ(percent(0.004), "0.4%");
  EXPECT_EQ(kl_text(0.0004), "0.0004");
  EXPECT_EQ(margin(36, Interval{12, 108}), "(12.0 to 108)");
  EXPECT_EQ(margin(95, Interval{0.02, 565000}), "(noisy)");
  EXPECT_EQ(ratio_text({1.04, Interval{0.98, 1.1}, Verdict::tie}), "tie");
  EXPECT_EQ(ratio_text({1.4, Interval{0.9, 1.9}, Verdict::tie}), "tie (noisy)");
  EXPECT_EQ(ratio_text({0.97, {}, Verdict::slower}), "0.97x");
}

RC_GTEST_PROP(ReportWording, RangesListExactlyTheirNumbers, (const std::set<uint8_t>& chosen)) {
  const std::vector<int> numbers(chosen.begin(), chosen.end());
  const std::string text = replace_all(ranges_text(numbers), ",", "");
  std::vector<int> expanded;
  for (const auto range : words(text)) {
    const auto ends = split(range, '-');
    for (int each = *parse_number<int>(ends.front()); each <= *parse_number<int>(ends.back()); ++each) {
      expanded.push_back(each);
    }
  }
  RC_ASSERT(expanded == numbers);
}

RC_GTEST_PROP(ReportMarkup, TextNeverEndsAnAttributeOrOpensATag, (const std::string& text)) {
  RC_ASSERT(html("{}", text).source.find_first_of("<>\"'") == std::string::npos);
}

RC_GTEST_PROP(ReportCharts, EveryPointLiesInsideItsPlot, (int16_t first, int16_t second, uint8_t exponent)) {
  const double unit = std::pow(10, exponent % 12 - 8);
  const Plot plot{.y_origin = Origin::fitted, .points = {{0, first * unit}, {1, second * unit}}};
  const std::string drawn = draw(plot).source;
  RC_ASSERT(!drawn.contains("nan") && !drawn.contains("inf") && !drawn.contains("cy=\"-"));
}

TEST(ReportTerminal, ColumnsLineUpWhateverTheCellsHold) {
  EXPECT_EQ(terminal_table({{"name", "speed", "note"}, {"é\n\x1b", "1 ± 2", "x"}, {"longer", "3"}, {}}, "lr"),
            "name    speed  note\n"
            "é       1 ± 2  x\n"
            "longer      3\n"
            "\n");
}

TEST(ReportTerminal, TrialsShowEveryFigureAndADashForTheUnknown) {
  const Trial failed{
      .device = "local", .model = "b.gguf", .build = "x86-plain", .failure = {{FailureKind::no_memory, "too large"}}};
  EXPECT_EQ(trials_table({timed_trial(), failed}),
            "File    Build      Threads  Prefill tok/s  Decode tok/s  First token    Load  Memory    Size  Compute  "
            "Bandwidth  Status\n"
            "a.gguf  x86-avx2       2/4        412 ± 3    31.0 ± 0.6       620 ms  1.50 s  470 MB  301 MB      40%  "
            "      81%  ok\n"
            "b.gguf  x86-plain      1/1              -             -            -       -       -       -        -  "
            "        -  does not fit: too large\n");
}

TEST(ReportTerminal, EmulatedTrialsSaySo) {
  EXPECT_THAT(trials_table({{.emulated = true}}), AllOf(HasSubstr("ok (emulated)"), Not(HasSubstr("ms"))));
}

TEST(ReportTerminal, TrialsOfSeveralDevicesNameThem) {
  Trial other = timed_trial();
  other.device = "PHONE1";
  EXPECT_THAT(trials_table({timed_trial(), other}), HasSubstr("\nPHONE1  a.gguf"));
}

} // namespace
} // namespace armdyno::report
