#include "measure/replay.hpp"
#include "util/json.hpp"

#include <gtest/gtest.h>

namespace armdyno {
namespace {

Json timings(int generated, double decode_ms) {
  return {{"cache_n", 1200}, {"prompt_n", 20}, {"predicted_n", generated}, {"predicted_ms", decode_ms}};
}

TEST(RequestSample, ABrieferAnswerWinsNothing) {
  EXPECT_EQ(request_sample(timings(41, 400), 550, 41).request_ms, 550);
  EXPECT_EQ(request_sample(timings(11, 100), 250, 41).request_ms, 550);
  EXPECT_EQ(request_sample(timings(11, 100), 250, 41).first_token_ms, 150);
  EXPECT_EQ(request_sample(timings(1, 0), 150, 41).request_ms, std::nullopt);
}

TEST(Slots, AreManyForLongAnswersAndOneBehindALongPrefix) {
  EXPECT_EQ(slots_for(24, {.generate_tokens = 113, .shared_prefix_tokens = 27}, 2048), 4);
  EXPECT_EQ(slots_for(16, {.generate_tokens = 30, .shared_prefix_tokens = 1000}, 2048), 1);
}

TEST(Slots, KeepToTheMemoryAndLeaveRequestsThatFollowAnother) {
  EXPECT_EQ(slots_for(40, {}, 32768), 1);
  EXPECT_EQ(slots_for(6, {}, 512), 2);
  EXPECT_EQ(slots_for(1, {}, 512), 1);
}

TEST(CompareReplies, CountsOnlyTheRequestsThatJudge) {
  const auto call = [](const char* city) { return Reply{"", {{"weather", Json{{"city", city}}.dump()}}}; };
  const auto line = [](const char* text, const Reply& original, const std::optional<Reply>& expected) {
    ScriptLine result{user_request(text), original};
    result.request.expected = expected;
    return result;
  };
  const Script script{{line("tunes", call("Oslo"), {}), line("reworded", {"Hello."}, {}),
                       line("same", call("Oslo"), call("Oslo")), line("lost", call("Oslo"), call("Oslo")),
                       line("mended", call("Oslo"), call("Lima"))},
                      1};
  const auto [agreement, differences] = compare_replies(script, {{"Hi."}, call("Oslo"), {"It rains."}, call("Lima")});
  EXPECT_EQ(Json(agreement), Json(Agreement{.requests = 4,
                                            .same_answers = 1,
                                            .tool_calls = 3,
                                            .same_tool_calls = 1,
                                            .lost_tool_calls = 1,
                                            .expected = 3,
                                            .right = 2,
                                            .original_right = 2}));
  ASSERT_EQ(differences.size(), 3U);
  EXPECT_EQ(differences[0].prompt, "lost");
  EXPECT_EQ(differences[2].prompt, "reworded");
}

} // namespace
} // namespace armdyno
