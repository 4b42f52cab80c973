#include "chat/qr_code.hpp"
#include "chat/reply.hpp"
#include "chat/target.hpp"
#include "device/server/events.hpp"
#include "util/text.hpp"

#include <gmock/gmock.h>

namespace armdyno {
namespace {

constexpr std::string_view k_stream =
    R"(data: {"choices":[{"finish_reason":null,"delta":{"role":"assistant","content":null}}]}

: ping

data: {"choices":[{"finish_reason":null,"delta":{"reasoning_content":"Hm"}}]}

data: {"choices":[{"finish_reason":null,"delta":{"content":"Caf\u00e9\n"}}]}

data: {"choices":[{"finish_reason":null,"delta":{"content":"data: é"}}]}

data: {"choices":[{"delta":{"tool_calls":[{"index":0,"function":{"name":"f","arguments":"{"}}]}}]}

data: {"choices":[{"delta":{"tool_calls":[{"index":0,"function":{"arguments":"}"}},{"index":1,"function":{"name":"g"}}]}}]}

data: {"choices":[{"finish_reason":"stop","delta":{}}],"timings":{"cache_n":4,"prompt_n":6,"predicted_n":3,"predicted_per_second":12.5}}

data: [DONE]
)";

ChatReply parse(std::string_view body, size_t piece = 1000) {
  EventParser parser;
  ChatReply reply;
  for (size_t start = 0; start < body.size() + piece; start += piece) {
    for (const Json& event : start < body.size() ? parser.feed(body.substr(start, piece)) : parser.finish()) {
      add_event(event, reply);
    }
  }
  return reply;
}

TEST(Reply, IsTheSameHoweverTheBytesAreSplit) {
  const std::vector<ChatToolCall> calls{{"f", "{}"}, {"g", ""}};
  for (size_t piece = 1; piece <= k_stream.size(); ++piece) {
    EXPECT_THAT(parse(k_stream, piece),
                testing::FieldsAre("Café\ndata: é", "Hm", calls, "stop", 10, 4, 3, std::nullopt, 12.5));
  }
}

TEST(Reply, ARefusalIsToldFromNonsense) {
  EXPECT_THROW(parse(R"({"error":{"type":"exceed_context_size_error"}})"), RequestRefused);
  EXPECT_THROW(parse(R"({"error":7})"), SystemError);
  EXPECT_THAT([&] { parse(R"(data: {"error":{"message":"no template"}})"); },
              testing::ThrowsMessage<SystemError>(testing::HasSubstr("no template")));
  EXPECT_THROW(parse(R"(data: {"choices":[{"delta":{"content":7}}]})"), SystemError);
  EXPECT_THROW(parse("data: {"), SystemError);
}

TEST(SharedPrefix, KeepsWhatShapesThePromptInItsOrder) {
  const SharedPrefix prefix(R"({"grammar":"x","tools":[{"z":1,"a":2}],"messages":[]})");
  EXPECT_EQ(request_text(prefix.body()), R"({"messages":[],"tools":[{"z":1,"a":2}]})");
  EXPECT_FALSE(prefix.empty());
  EXPECT_TRUE(SharedPrefix("").empty() && SharedPrefix(R"({"messages":[]})").empty());
  for (const char* text : {"{", "[]", R"({"messages":7})"}) {
    EXPECT_THROW(SharedPrefix{text}, InputError) << text;
  }
}

TEST(PickFor, PrefersTheSerialAndAcceptsTheSameModelOfPhone) {
  const DeviceFacts first{.serial = "A", .name = "Phone", .soc = "chip", .android = true};
  DeviceFacts other = first;
  other.serial = "B";
  const armdyno::Run run{.devices = {{.facts = first}, {.facts = other}},
                         .recommendation = Recommendation{.devices = {{.serial = "A"}, {.serial = "B"}}}};
  EXPECT_EQ(pick_for(run, first)->serial, "A");
  other.serial = "192.0.2.1:5555";
  EXPECT_NE(pick_for(run, other), nullptr);
  other.soc = "another region's chip";
  EXPECT_EQ(pick_for(run, other), nullptr);
}

TEST(QrCode, HasALightMarginAndADarkFinderCorner) {
  const auto picture = qr_code("x");
  const auto rows = lines(picture);
  EXPECT_EQ(replace_all(std::string(rows[1]), "█", ""), "");
  EXPECT_THAT(std::string(rows[2]), testing::StartsWith("████ ▄▄▄▄▄ █"));
}

} // namespace
} // namespace armdyno
