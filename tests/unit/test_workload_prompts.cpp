#include "util/error.hpp"
#include "util/json.hpp"
#include "workload/prompts.hpp"

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include <algorithm>

namespace armdyno {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Texts = std::vector<std::string>;

Texts bodies(const std::string& text, const char* name = "p.jsonl") {
  Texts all;
  for (const Request& request : parse_prompts(text, name).requests) {
    all.push_back(request.body);
  }
  return all;
}

Texts asked(const Texts& questions) {
  Texts all;
  for (const auto& question : questions) {
    all.push_back(user_request(question).body);
  }
  return all;
}

Request only_request(const std::string& text, const char* name = "p.json") {
  const auto requests = parse_prompts(text, name).requests;
  EXPECT_EQ(requests.size(), 1U) << text;
  return requests.at(0);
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
    EXPECT_EQ(bodies(text, "p.txt"), asked({"One?", "Déjà vu"})) << text;
  }
  EXPECT_EQ(bodies("A?\nB?\n\nC?\nD?\n\n\nE?\nF?", "p.txt").size(), 6U);
  EXPECT_EQ(bodies("Name a bird.\nName a fish.\n\nName a tree.\nName a cat.", "p.txt").size(), 4U);
}

TEST(Prompts, PlainTextMayStartLikeJson) {
  for (const char* text : {"[urgent] Call back", "{name} is late", "\"Quoted\" words", "[1] A footnote", "42"}) {
    EXPECT_EQ(bodies(text, "p.txt"), asked({text}));
  }
}

TEST(Prompts, ParagraphsAreNeverTakenForPromptsWithoutAWord) {
  const Texts three{"Fix this.\n\nIt rain.\n\nWe is wet.", "Shorten.\n\nOne.\n\nTwo.\n\nThree.",
                    "Reply.\n\nA.\n\nB.\n\nC."};
  const auto joined = [&](const std::string& gap) { return three[0] + gap + three[1] + gap + three[2]; };
  EXPECT_EQ(bodies(joined("\n\n---\n\n"), "p.txt"), asked(three));
  EXPECT_EQ(parse_prompts(joined("\n===\n"), "p.txt").requests[1].line, 7);
  EXPECT_THAT(refusal(joined("\n\n\n")), HasSubstr("line 1, seems to start a prompt of several lines"));
  EXPECT_THAT(refusal("Hi.\n\nFix this:\n\nIt rain."), HasSubstr("line 3, seems to start"));
  EXPECT_THAT(refusal("Fix.\nIt rain.\n\nFix.\nWe is.\n\nFix.\nHe go."), HasSubstr("seems to start"));
  EXPECT_THAT(parse_prompts(joined("\n\n"), "p.txt").notes, ElementsAre(HasSubstr("Each line of p.txt is read as")));
}

TEST(Prompts, EveryCommonJsonShapeGivesTheSamePromptAndAnswer) {
  const auto check = [](const char* text, const std::optional<Reply>& expected) {
    for (const char* name : {"p.txt", "p.json", "p.JSONL"}) {
      EXPECT_EQ(only_request(text, name), (Request{user_request("Hi").body, expected, 1})) << text << " in " << name;
    }
  };
  for (const char* text : {
           R"({"messages": [{"role": "User", "content": [{"type": "text", "text": "Hi"}]}], "user": "a b"})",
           R"({"contents": [{"parts": [{"text": "Hi"}]}]})",
           R"({"custom_id": "1", "method": "POST", "body": {"messages": [{"role": "user", "content": "Hi"}]}})",
           R"({"custom_id": "1", "params": {"messages": [{"role": "user", "content": "Hi"}]}})",
           R"({"prompt": [{"role": "user", "content": "Hi"}]})",
           R"({"messages": null, "text": "Hi", "tools": "", "max_tokens": -1})",
           R"({"user": "u-123", "content": "Hi"})",
           R"({"turns": ["Hi"]})",
           R"({"prompt": "Hi", "response": {"status_code": 500, "body": {"error": {"message": "Try again"}}}})",
           R"([{"role": "user", "content": "Hi"}])",
           R"(["Hi"])",
           "\xEF\xBB\xBF[\r\n  {\"question\": \"Hi\"}\r\n]\r\n",
           "{\n  \"prompts\": [\"Hi\"]\n}",
       }) {
    check(text, std::nullopt);
  }
  for (const char* text : {
           R"({"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yes"}]})",
           R"({"conversations": [{"from": "human", "value": "Hi"}, {"from": "gpt", "value": "Yes"}]})",
           R"({"prompt": "Hi", "completion": "Yes"})",
           R"({"user": "Hi", "assistant": "Yes"})",
           R"({"instruction": "Hi", "input": "", "output": "Yes"})",
           R"({"prompt": "Hi", "response": {"choices": [{"text": "Yes", "finish_reason": "stop"}]}})",
           (R"({"request": {"input": "Hi"}, "response": {"status_code": 200, "body": {"choices": )"
            R"([{"message": {"role": "assistant", "content": "Yes", "refusal": null}}]}}})"),
           R"({"request": {"prompt": "Hi"}, "response": {"message": {"role": "assistant", "content": "Yes"}}})",
           "{\"role\": \"user\", \"content\": \"Hi\"}\r\n\r\n{\"role\": \"assistant\", \"content\": \"Yes\"}\r\n",
       }) {
    check(text, Reply{"Yes"});
  }
}

TEST(Prompts, KeepsContextAndEarlierTurns) {
  EXPECT_EQ(bodies(R"({"question": "Who?", "context": ["a long passage", {"text": "more"}]})"),
            asked({"Who?\n\na long passage\nmore"}));
  EXPECT_EQ(bodies(R"({"instruction": "Shorten", "input": "this"})"), asked({"Shorten\n\nthis"}));
  const std::string turns = R"({"messages":[{"role":"system","content":"S"},{"role":"user","content":"A"},)"
                            R"({"role":"assistant","content":"B"},{"role":"user","content":"C"}]})";
  EXPECT_THAT(bodies(turns), ElementsAre(turns));
  EXPECT_THAT(bodies(R"({"system": "S", "history": [["A", "B"]], "instruction": "C"})"), ElementsAre(turns));
}

TEST(Prompts, ATranscriptsSystemMessageServesEachTurnAfterIt) {
  const auto requests =
      parse_prompts("role,content\nsystem,S\nuser,A\nassistant,B\nuser,C\nsystem,T\nuser,D", "p.csv").requests;
  const auto body = [](const char* system, const char* user) {
    return only_request(Json{{"system", system}, {"prompt", user}}.dump()).body;
  };
  EXPECT_THAT(requests, ElementsAre(Request{body("S", "A"), Reply{"B"}, 3}, Request{body("S", "C"), {}, 5},
                                    Request{body("T", "D"), {}, 7}));
}

TEST(Prompts, EveryVendorsToolRoundIsTheSameRequest) {
  // The parameters are not in alphabetical order, and must stay so.
  const std::string schema = R"({"type":"object","properties":{"to":{"type":"string"},"from":{"type":"string"}}})";
  const std::string tool = R"("name":"route","description":"Plan a trip.",)";
  const std::string whole =
      R"({"max_tokens":9,"tool_choice":"required","tools":[{"type":"function","function":{)" + tool +
      R"("parameters":)" + schema +
      R"(}}],"top_p":0.5,"messages":[{"role":"system","content":"S"},)"
      R"({"role":"user","content":"Go"},{"role":"assistant","content":"","tool_calls":[{"type":"function","function":)"
      R"({"name":"route","arguments":"{\"to\":\"x\"}"}}]},{"role":"tool","content":"{\"km\":3}"}]})";
  const Texts forms{
      whole.substr(0, whole.size() - 2) + R"(,{"role":"assistant","content":null,"tool_calls":[{"id":"2",)"
                                          R"("type":"function","function":{"name":"route","arguments":"{}"}}]}]})",
      R"({"functions":[{)" + tool + R"("parameters":)" + schema +
          R"(}],"function_call":"required","max_completion_tokens":9,"top_p":0.5,"messages":[
          {"role":"system","content":"S"},{"role":"user","content":"Go"},
          {"role":"assistant","function_call":{"name":"route","arguments":"{\"to\":\"x\"}"}},
          {"role":"function","content":"{\"km\":3}"},{"role":"assistant","function_call":{"name":"route"}}]})",
      R"({"system":"S","tool_choice":"required","max_tokens":9,"top_p":0.5,"tools":)" +
          Json("[{" + tool + R"("parameters":)" + schema + "}]").dump() +
          R"(,"conversations":[{"from":"human","value":"Go"},
          {"from":"function_call","value":"{\"name\":\"route\",\"arguments\":{\"to\":\"x\"}}"},
          {"from":"observation","value":"{\"km\":3}"},
          {"from":"function_call","value":"[{\"name\":\"route\",\"arguments\":{}}]"}]})",
      R"({"request":{"instructions":"S","tools":[{"type":"function",)" + tool + R"("parameters":)" + schema +
          R"(}],"tool_choice":"required","max_output_tokens":9,"top_p":0.5,"input":[
          {"type":"message","role":"user","content":[{"type":"input_text","text":"Go"}]},
          {"type":"reasoning","summary":[]},{"type":"function_call","name":"route","arguments":"{\"to\":\"x\"}"},
          {"type":"function_call_output","output":"{\"km\":3}"}]},
          "response":{"object":"response","output":[{"type":"function_call","name":"route","arguments":"{}"}]}})",
      R"({"request":{"system":[{"type":"text","text":"S","cache_control":{"type":"ephemeral"}}],"tools":[{)" + tool +
          R"("input_schema":)" + schema + R"(}],"tool_choice":{"type":"any"},"max_tokens":9,"top_p":0.5,"messages":[
          {"role":"user","content":"Go"},
          {"role":"assistant","content":[{"type":"tool_use","name":"route","input":{"to":"x"}}]},
          {"role":"user","content":[{"type":"tool_result","content":[{"type":"text","text":"{\"km\":3}"}]}]}]},
          "response":{"type":"message","role":"assistant","content":[{"type":"tool_use","name":"route","input":{}}]}})",
      R"({"request":{"systemInstruction":{"parts":[{"text":"S"}]},"tools":[{"functionDeclarations":[{)" + tool +
          R"("parameters":{"type":"OBJECT","properties":{"to":{"type":"STRING"},"from":{"type":"STRING"}}}}]}],
          "generationConfig":{"maxOutputTokens":9,"topP":0.5},"toolConfig":{"functionCallingConfig":{"mode":"ANY"}},
          "contents":[{"role":"user","parts":[{"text":"Go"}]},
          {"role":"model","parts":[{"functionCall":{"name":"route","args":{"to":"x"}}}]},
          {"role":"user","parts":[{"functionResponse":{"response":{"km":3}}}]}]},
          "response":{"candidates":[{"content":{"role":"model","parts":[{"functionCall":{"name":"route"}}]}}]}})",
      R"({"request":{"system":[{"text":"S"}],"inferenceConfig":{"maxTokens":9,"topP":0.5},"toolConfig":{
          "toolChoice":{"any":{}},"tools":[{"toolSpec":{)" +
          tool + R"("inputSchema":{"json":)" + schema +
          R"(}}}]},"messages":[{"role":"user","content":[{"text":"Go"}]},
          {"role":"assistant","content":[{"toolUse":{"name":"route","input":{"to":"x"}}}]},
          {"role":"user","content":[{"toolResult":{"content":[{"text":"{\"km\":3}"}]}}]}]},
          "response":{"output":{"message":{"role":"assistant","content":[{"toolUse":{"name":"route"}}]}}}})",
  };
  for (const std::string& form : forms) {
    const Request request = only_request(form);
    EXPECT_EQ(request.body, whole) << form;
    EXPECT_EQ(request.expected, (Reply{"", {{"route", "{}"}}})) << form;
  }
  const Request request = only_request(whole);
  EXPECT_EQ(Json(request).get<Request>(), request);
  EXPECT_EQ(max_tokens(request), 9);
  EXPECT_EQ(max_tokens(user_request("Hi")), std::nullopt);
  EXPECT_EQ(last_message(request), R"({"km":3})");
  const std::string posted = request_body(request, {{"top_p", nullptr}, {"stream", true}});
  EXPECT_THAT(posted, testing::AllOf(HasSubstr(schema), HasSubstr(R"("stream":true)"), Not(HasSubstr("top_p"))));
}

TEST(Prompts, EveryVendorsResponseFormatIsTheSame) {
  for (const char* format :
       {R"("response_format":{"type":"json_schema","json_schema":{"schema":{"type":"array"}}})",
        R"("text":{"format":{"type":"json_schema","name":"n","schema":{"type":"array"}}})",
        R"("generationConfig":{"responseSchema":{"type":"ARRAY"}})", R"("format":{"type":"array"})"}) {
    EXPECT_EQ(body_of(only_request(R"({"input":"Hi",)"s + format + "}"))["response_format"].dump(),
              R"({"type":"json_schema","json_schema":{"schema":{"type":"array"}}})");
  }
}

TEST(Prompts, WhatIsSetAsideIsNamed) {
  EXPECT_THAT(
      parse_prompts(R"({"id": 7, "user": "u-123", "content": "Why?", "metadata": {"a": "b c"}})", "p.jsonl").notes,
      ElementsAre("Not used from p.jsonl: id, metadata, user."));
  EXPECT_THAT(parse_prompts(R"({"prompt": "Why?", "answer": "So."})", "p.jsonl").notes, IsEmpty());
}

TEST(Prompts, ATableIsReadByItsHeader) {
  for (const char* text : {"id,Question,Answer\n1,\"Who, \"\"me\"\"?\nYes\",4\n,,\n2,Why?,\n",
                           "Questions\n\nA;Q\r\n4;\"Who, \"\"me\"\"?\r\nYes\"\r\nA;Q\r\n;Why?",
                           "Prompts\tExpected answer\n\"Who, \"\"me\"\"?\nYes\"\t4\n\nWhy?"}) {
    const auto requests = parse_prompts(text, "p.csv").requests;
    EXPECT_EQ(bodies(text, "p.csv"), asked({"Who, \"me\"?\nYes", "Why?"})) << text;
    EXPECT_EQ(requests.at(0).expected, Reply{"4"});
    EXPECT_EQ(requests.at(1).expected, std::nullopt);
    EXPECT_EQ(requests.at(1).line, requests.at(0).line + 3);
  }
  EXPECT_EQ(max_tokens(only_request("prompt\tanswer\tmax tokens\nHi\tYes\t12", "p.txt")), 12);
  EXPECT_THAT(refusal("a1,b1\nHi,Yes", "p.csv"), HasSubstr("no header says which column"));
  EXPECT_THAT(refusal("prompt\nHi\nYes, please", "p.csv"), HasSubstr("line 3, has more cells than the header"));
  EXPECT_THAT(refusal("prompt\n\"Hi\nYes", "p.csv"), HasSubstr("line 2, opens a quoted cell"));
  EXPECT_THAT(refusal("prompt\nA 5\" nail", "p.csv"), HasSubstr("line 2, has a quotation mark out of place"));
  EXPECT_THAT(refusal("q,a\nA,B\n,C", "p.csv"), HasSubstr("line 3, has a row without a prompt"));
  EXPECT_THAT(refusal("prompt,prompt\nA,B", "p.csv"), HasSubstr("two columns named \"prompt\""));
  EXPECT_THAT(refusal("prompt,hint\nA,Think of birds", "p.csv"), HasSubstr("line 2, has text under \"hint\""));
}

TEST(Prompts, RefusalsNameTheLineAndTheCause) {
  for (const auto& [text, cause] : std::vector<std::pair<std::string, std::string>>{
           {"{\"prompt\": \"A\"}\n\n{\"prompt\": \"B", "p.txt, line 3"},
           {"{'prompt': 'A'}", "line 1"},
           {"A title\n{\"prompt\": \"A\"}\n{\"prompt\": \"B\"}", "line 1"},
           {R"({"id": 1})", "line 1, has nothing under"},
           {R"({"prompt": null})", R"(nothing under "messages", "conversations", "prompt")"},
           {R"({"user": "u-123", "content": ""})", "line 1, has nothing under"},
           {R"({"prompt": 7})", R"(has number where text should be, under "prompt")"},
           {R"({"prompt": "A", "temperature": "warm"})", R"(where a number should be, under "temperature")"},
           {R"({"prompt": "A", "article": "Two words"})", R"(line 1, has text under "article")"},
           {R"({"prompt": "A", "article": "两个字"})", R"(has text under "article")"},
           {R"({"prompt": "A", "choices": ["x", "y"]})", R"(has text under "choices")"},
           {R"({"messages": [{"role": "user", "content": "A", "note": "B C"}]})", R"(has text under "note")"},
           {R"({"messages": [{"role": "user", "content": "A"}], "context": "B C"})", R"(has text under "context")"},
           {R"({"prompts": ["A"], "system": "Be brief."})", R"(has text under "system")"},
           {R"({"turns": ["Hi", "Go on"]})", R"(under "turns")"},
           {R"({"input": "A", "previous_response_id": "r1"})", R"(under "previous_response_id")"},
           {R"({"input": "A", "tools": [{"type": "web_search"}]})", R"(not a named function, under "tools")"},
           {R"({"input": "A", "tool_choice": "often"})", "would be refused by llama-server: Invalid tool_choice"},
           {R"({"input": "A", "response_format": {"type": "xml"}})", "\"response_format\" is xml"},
           {R"({"input": "A", "answer": ["x", "y"]})", "has a list of answers"},
           {R"([{"role": "user", "content": [{"type": "image_url"}]}])", R"(not text, "image_url")"},
           {R"([{"role": "narrator", "content": "A"}])", "the role \"narrator\""},
           {R"([{"role": "assistant", "content": "A"}])", "nothing from the user"},
           {"Fine\nD\xE9j\xE0", "line 2, is not UTF-8"},
           {"H\0i\0"s, "is not UTF-8"},
           {" \r\n", "holds no prompts"},
           {std::string(5U << 20U, 'a'), "over 4 MiB"},
           {std::string(100000, '[') + "\"a\"" + std::string(100000, ']'), "nests deeper"}}) {
    EXPECT_THAT(refusal(text), HasSubstr(cause)) << text.substr(0, 100);
  }
}

RC_GTEST_PROP(Prompts, AboutHalfJudgeInOrderAndNoneIsAlsoCalibratedOn, ()) {
  std::vector<Request> prompts;
  for (const int number : *rc::gen::nonEmpty(rc::gen::container<std::vector<int>>(rc::gen::inRange(0, 200)))) {
    prompts.push_back(user_request(std::to_string(number)));
    prompts.back().line = static_cast<int>(prompts.size());
  }
  const auto split = split_prompts(prompts);
  const size_t distinct = split.scored.size() + split.calibration.size();
  RC_ASSERT(split.scored.size() == std::min<size_t>(32, (distinct + 1) / 2));
  RC_ASSERT(std::ranges::is_sorted(split.scored, {}, &Request::line));
  for (const Request& prompt : prompts) {
    RC_ASSERT(std::ranges::count(split.scored, prompt.body, &Request::body) +
                  std::ranges::count(split.calibration, prompt.body, &Request::body) ==
              1);
  }
}

TEST(Prompts, AConversationJudgesOrCalibratesAsOne) {
  std::string log;
  for (const char* topic : {"A", "B", "C", "D"}) {
    log += Json{{"prompt", topic}}.dump() + '\n';
    log += Json{{"history", Json::array({Json::array({topic, "So."})})}, {"prompt", "Why?"}}.dump() + '\n';
  }
  std::vector<int> lines;
  for (const Request& request : split_prompts(parse_prompts(log, "p.jsonl").requests).scored) {
    lines.push_back(request.line);
  }
  EXPECT_THAT(lines, ElementsAre(1, 2, 5, 6));
}

TEST(Replies, AreComparedByWhatTheyMean) {
  const Reply reply = parse_reply(Json::parse(R"({"content": null, "reasoning_content": "Hm", "tool_calls": [
      {"function": {"name": "a", "arguments": "{\"x\": 1.0, \"y\": [2]}"}}, {"function": {"name": "b", "arguments": ""}}]})"));
  const Reply expected{"Done.", {{"b", "{}"}, {"a", R"({"y":[2],"x":1})"}}};
  EXPECT_EQ(reply.thinking, "Hm");
  EXPECT_TRUE(same_tool_calls(reply, expected) && is_right(reply, expected));
  EXPECT_FALSE(same_text(reply, expected));
  EXPECT_FALSE(same_tool_calls(reply, {"", {{"b", "{}"}, {"a", R"({"y":[2],"x":"1"})"}}}));
  EXPECT_FALSE(same_tool_calls(reply, {"", {{"b", "{}"}}}));
  EXPECT_FALSE(same_tool_calls({"", {{"a", "{cut"}}}, {"", {{"a", "{short"}}}));
  EXPECT_TRUE(is_right({" Done.\n"}, {"Done."}) && same_text({R"({"a": 1})"}, {R"({"a":1})"}));
  EXPECT_FALSE(is_right({"Done"}, {"Done."}) || is_right(expected, {"Done."}));
}

} // namespace
} // namespace armdyno
