#include "util/error.hpp"
#include "workload/prompts.hpp"

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include <algorithm>

namespace armdyno {
namespace {

using namespace std::string_literals;
using testing::HasSubstr;

std::vector<Request> asked(const std::vector<std::string>& questions) {
  std::vector<Request> prompts;
  prompts.reserve(questions.size());
  for (const auto& question : questions) {
    prompts.push_back({{"user", question}});
  }
  return prompts;
}

std::string refusal(const std::string& text, const char* name = "p.txt") {
  try {
    parse_prompts(text, name);
  } catch (const InputError& error) {
    return error.what();
  }
  return "accepted";
}

TEST(Prompts, PlainTextReadsTheSameHoweverItWasSaved) {
  for (const char* text : {"One?\nDéjà vu", "\xEF\xBB\xBFOne?\r\nDéjà vu\r\n", "\n\n One? \n\t\nDéjà vu\n\n",
                           "One?\rDéjà vu\r", "One?\n\uFEFFDéjà vu"}) {
    EXPECT_EQ(parse_prompts(text, "p.txt"), asked({"One?", "Déjà vu"})) << text;
  }
}

TEST(Prompts, PlainTextMayStartLikeJson) {
  for (const char* text : {"[urgent] Call back", "{name} is late", "\"Quoted\" words", "[1] A footnote", "42"}) {
    EXPECT_EQ(parse_prompts(text, "p.txt"), asked({text}));
  }
}

TEST(Prompts, EveryCommonJsonShapeGivesTheSamePrompt) {
  for (const char* text : {
           R"({"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]})",
           R"({"messages": [{"role": "User", "content": [{"type": "text", "text": "Hi"}, {"type": "image"}]}]})",
           R"({"conversations": [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Hello"}]})",
           R"({"contents": [{"role": "user", "parts": [{"text": "Hi"}]}]})",
           R"({"custom_id": "1", "body": {"messages": [{"role": "user", "content": "Hi"}]}})",
           R"({"prompt": "Hi", "completion": "Hello"})",
           R"({"prompt": [{"role": "user", "content": "Hi"}]})",
           R"({"instruction": "Hi", "input": "", "output": "Hello"})",
           R"({"messages": null, "text": "Hi"})",
           R"({"turns": ["Hi", "Go on"]})",
           R"([{"role": "user", "content": "Hi"}])",
           R"(["Hi"])",
           "{\"role\": \"user\", \"content\": \"Hi\"}\r\n\r\n{\"role\": \"assistant\", \"content\": \"Hello\"}\r\n",
           "\xEF\xBB\xBF[\r\n  {\"question\": \"Hi\"}\r\n]\r\n",
           "{\n  \"prompts\": [\"Hi\"]\n}",
       }) {
    for (const char* name : {"p.txt", "p.json", "p.JSONL"}) {
      EXPECT_EQ(parse_prompts(text, name), asked({"Hi"})) << text << " in " << name;
    }
  }
}

TEST(Prompts, KeepsTheSystemMessageAndEarlierTurns) {
  const auto prompts = parse_prompts(R"({"system": "S", "messages": [{"role": "user", "content": "A"},)"
                                     R"({"role": "assistant", "content": "B"}, {"role": "user", "content": "C"}]})"
                                     "\n"
                                     R"({"instruction": "Shorten", "input": "this"})",
                                     "p.jsonl");
  EXPECT_EQ(prompts, (std::vector<Request>{{{"system", "S"}, {"user", "A"}, {"assistant", "B"}, {"user", "C"}},
                                           {{"user", "Shorten\n\nthis"}}}));
}

TEST(Prompts, RefusalsNameTheLineAndTheCause) {
  EXPECT_THAT(refusal("{\"prompt\": \"A\"}\n\n{\"prompt\": \"B"), HasSubstr("p.txt, line 3"));
  EXPECT_THAT(refusal("{'prompt': 'A'}", "p.jsonl"), HasSubstr("line 1"));
  EXPECT_THAT(refusal("A title\n{\"prompt\": \"A\"}\n{\"prompt\": \"B\"}"), HasSubstr("line 1"));
  EXPECT_THAT(refusal(R"({"id": 1})"), HasSubstr("line 1, has nothing under"));
  EXPECT_THAT(refusal(R"({"prompt": null})"), HasSubstr(R"(nothing under "messages", "conversations", "prompt")"));
  EXPECT_THAT(refusal(R"({"prompt": 7})"), HasSubstr("has number where text should be"));
  EXPECT_THAT(refusal(R"([{"role": "narrator", "content": "A"}])"), HasSubstr("the role \"narrator\""));
  EXPECT_THAT(refusal(R"([{"role": "assistant", "content": "A"}])"), HasSubstr("nothing from the user"));
  EXPECT_THAT(refusal("Fine\nD\xE9j\xE0"), HasSubstr("line 2, is not UTF-8"));
  EXPECT_THAT(refusal("H\0i\0"s), HasSubstr("is not UTF-8"));
  EXPECT_THAT(refusal(" \r\n"), HasSubstr("holds no prompts"));
  EXPECT_THAT(refusal("id,prompt\n1,Hi", "p.csv"), HasSubstr("is a table"));
  EXPECT_THAT(refusal(std::string(2U << 20U, 'a')), HasSubstr("over 1 MiB"));
  EXPECT_NE(refusal(std::string(100000, '[') + std::string(100000, ']'), "p.json"), "accepted");
}

RC_GTEST_PROP(Prompts, NoneIsBothScoredAndCalibratedOn, ()) {
  const auto prompts = asked(*rc::gen::nonEmpty(rc::gen::container<std::vector<std::string>>(
      rc::gen::map(rc::gen::inRange(0, 40), [](int number) { return std::to_string(number); }))));
  const auto split = split_prompts(prompts);
  RC_ASSERT(!split.scored.empty() && split.scored.size() <= 8U);
  for (const Request& prompt : prompts) {
    RC_ASSERT(std::ranges::count(split.scored, prompt) + std::ranges::count(split.calibration, prompt) == 1);
  }
}

} // namespace
} // namespace armdyno
