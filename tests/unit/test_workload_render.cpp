#include "support/random_model.hpp"
#include "util/error.hpp"
#include "util/json.hpp"
#include "util/paths.hpp"
#include "util/process.hpp"
#include "util/text.hpp"
#include "workload/prompts.hpp"
#include "workload/render.hpp"
#include "workload/reuse.hpp"
#include "workload/summary.hpp"

#include <csignal>

namespace armdyno {
namespace {

using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::IsEmpty;

std::string template_of(const std::string& model) {
  return read_file("build/deps/llama.cpp/models/templates/" + model + ".jinja");
}

// The real llama-server, on a socket in a folder of its own.
class Server {
public:
  explicit Server(const fs::path& gguf)
      : m_process({engine_dir() / "builds/x86-avx2/llama-server", "-m", gguf, "--host", socket(), "-t", "1", "-c",
                   "4096", "--no-warmup", "--log-disable"}) {
    for (const Stopwatch clock; clock.elapsed() < Seconds(300) && !curl({"http://localhost/health"}).contains("ok");) {
      interruptible_sleep(Seconds(0.05));
    }
  }
  ~Server() { kill(m_process.pid(), SIGTERM); }

  Json post(const std::string& path, const std::string& body) const {
    return parse_json(curl({"http://localhost" + path, "--data-binary", "@-"}, body), path);
  }

private:
  fs::path socket() const { return m_folder.path() / "server.sock"; }

  std::string curl(std::vector<std::string> arguments, std::string_view input = {}) const {
    arguments.insert(arguments.begin(), {"curl", "-s", "--noproxy", "*", "--unix-socket", socket()});
    return run_command(arguments, Seconds(300), input).out;
  }

  TemporaryDirectory m_folder;
  Process m_process;
};

void expect_the_servers_prompts(const fs::path& gguf) {
  const auto model = load_vocabulary(gguf);
  const ChatTemplate chat(*model);
  const Server server(gguf);
  const std::string log = read_file("tests/fuzz/seeds/fuzz_workload_prompts/openai.jsonl");
  const auto requests = parse_prompts(log, "log.jsonl").requests;
  ASSERT_EQ(requests.size(), lines(log).size());
  for (const Request& request : requests) {
    // The line as the app sent it, so that our reading of it is checked too.
    const Json prompt = server.post("/apply-template", std::string(lines(log)[request.line - 1]));
    if (prompt.contains("error")) {
      EXPECT_THAT([&] { chat.text(request); },
                  testing::ThrowsMessage<InputError>(HasSubstr(fmt::format("line {}", request.line))));
      continue;
    }
    EXPECT_EQ(chat.text(request), prompt.at("prompt").get<std::string>()) << request.body;
    const Json text{{"content", prompt.at("prompt")}, {"add_special", true}};
    EXPECT_EQ(chat.tokens(request), server.post("/tokenize", text.dump()).at("tokens").get<Tokens>());
  }
  const Json response = server.post("/v1/chat/completions", request_body(requests[0], {{"max_tokens", 0}}));
  EXPECT_EQ(response.at("usage").at("prompt_tokens"), chat.tokens(requests[0]).size()) << response;
}

using Rendering = WithRandomModel;

TEST_F(Rendering, IsTheServersWithEveryFamilysTemplate) {
  for (const char* family :
       {"ibm-granite-granite-4.0", "Qwen-Qwen2.5-7B-Instruct", "meta-llama-Llama-3.2-3B-Instruct",
        "HuggingFaceTB-SmolLM3-3B", "Qwen-Qwen3-0.6B", "google-gemma-4-31B-it", "LFM2.5-Instruct", ""}) {
    SCOPED_TRACE(family);
    expect_the_servers_prompts(random_model(4096, *family != 0 ? template_of(family) : "").gguf);
  }
}

TEST_F(Rendering, KeepsWhatTheBuiltInTemplatesLost) {
  const auto rendered = [&](const char* family) {
    return ChatTemplate(*load_vocabulary(random_model(96, template_of(family)).gguf)).text(user_request("Hi"));
  };
  EXPECT_THAT(rendered("Qwen-Qwen2.5-7B-Instruct"), HasSubstr("You are Qwen"));
  EXPECT_THAT(rendered("meta-llama-Llama-3.2-3B-Instruct"), HasSubstr("Today Date: "));
  EXPECT_THAT(rendered("HuggingFaceTB-SmolLM3-3B"), HasSubstr("Reasoning Mode: /think"));
}

TEST_F(Rendering, ATemplateThatFailsIsBadInput) {
  const auto rendering = [&](const char* source) {
    return [=, this] { ChatTemplate(*load_vocabulary(random_model(96, source).gguf)).tokens(user_request("Boo")); };
  };
  EXPECT_THAT(rendering("{% if %}"),
              testing::ThrowsMessage<InputError>(HasSubstr("cannot use the model's chat template")));
  EXPECT_THAT(
      rendering("{{ unheard_of }}{% if messages[0].content == 'Boo' %}{{ raise_exception('Too loud') }}{% endif %}"),
      testing::ThrowsMessage<InputError>(HasSubstr("Too loud")));
}

TEST(RealModels, SmolLM2RendersAsInTheServerAndLeavesOutTools) {
  const fs::path gguf = prepare_model("HuggingFaceTB/SmolLM2-135M-Instruct").gguf;
  expect_the_servers_prompts(gguf);
  EXPECT_THAT(describe(summarize_requests(gguf, read_prompts("examples/support.jsonl"))),
              HasSubstr("leaves out the tools"));
}

TEST(RealModels, GraniteRendersAsInTheServerAndStartsTextWithoutItsEos) {
  const fs::path gguf = prepare_model("ibm-granite/granite-4.0-350m").gguf;
  expect_the_servers_prompts(gguf);
  const RequestSummary summary = summarize_requests(gguf, read_prompts("examples/support.jsonl"));
  EXPECT_FALSE(summary.tools_left_out);
  EXPECT_GT(summary.shared_prefix_tokens, 1100);
  const auto model = load_vocabulary(gguf);
  for (const char* text : {"", "Rain"}) {
    EXPECT_THAT(text_tokens(*model, text),
                ElementsAre(testing::Ne(llama_vocab_eos(llama_model_get_vocab(model.get())))));
  }
}

OrderedJson message(const char* role, const std::string& text) {
  return {{"role", role}, {"content", text}};
}

class Logs : public WithRandomModel {
protected:
  const fs::path m_gguf = random_model(96, template_of("Qwen-Qwen2.5-7B-Instruct")).gguf;
  const std::string m_rules = "You help people to plan walks. Keep each answer short, and never guess a distance.";
  std::vector<Request> m_log;

  void add(const std::vector<OrderedJson>& messages, const std::vector<std::string>& tools = {}) {
    OrderedJson body{{"messages", messages}};
    for (const std::string& name : tools) {
      body["tools"].push_back({{"name", name}, {"description", "Looks up the " + name + " on a walk."}});
    }
    m_log.push_back(parse_prompts(body.dump(), "log.jsonl").requests.at(0));
    m_log.back().line = static_cast<int>(m_log.size());
  }

  // Six requests of a conversation, each with its answer. `edit` changes the messages before a turn's question.
  void converse(const std::function<void(std::vector<OrderedJson>&)>& edit, const std::string& thinking = {}) {
    std::vector<OrderedJson> history{message("system", m_rules)};
    for (int turn = 0; turn < 6; ++turn) {
      edit(history);
      history.push_back(message("user", turn % 2 == 1 ? "yes" : fmt::format("{} hills, please", m_log.size())));
      history.push_back(message("assistant", thinking + fmt::format("{} hills lie to the north. More?", m_log.size())));
      add(history);
    }
  }

  std::vector<ReuseLoss> losses() const { return find_prompt_reuse(m_gguf, m_log).losses; }
  static auto only(ReuseBreak cause) { return ElementsAre(Field(&ReuseLoss::cause, cause)); }
};

TEST_F(Logs, TheSummaryHasTheMedianAndWhatMostShare) {
  for (const char* question : {"a", "bbbb", "cc"}) {
    add({message("system", m_rules), message("user", "Hi"), message("assistant", "Yes?"), message("user", question),
         message("assistant", "XYZ")},
        {"weather"});
  }
  add({message("user", "Something else")});
  const auto model = load_vocabulary(m_gguf);
  const ChatTemplate chat(*model);
  const RequestSummary summary = summarize_requests(m_gguf, m_log);
  EXPECT_EQ(summary.prompt_tokens, chat.tokens(m_log[2]).size());
  EXPECT_EQ(summary.longest_prompt_tokens, chat.tokens(m_log[1]).size());
  EXPECT_EQ(summary.longest_line, 2);
  EXPECT_EQ(summary.shared_prefix_tokens, common_prefix(chat.tokens(m_log[0]), chat.tokens(m_log[1])));
  OrderedJson shared = body_of(m_log[0]);
  shared["messages"].erase(3);
  EXPECT_EQ(summary.shared_body, shared.dump());
  EXPECT_THAT(describe(summary),
              testing::MatchesRegex(R"(4 requests, [0-9]+ tokens in \([0-9]+ shared by 75%\), 5 out)"));
  EXPECT_EQ(summarize_requests(m_gguf, {m_log[0]}).shared_prefix_tokens, summary.shared_prefix_tokens);
  EXPECT_EQ(describe({.requests = 100000, .prompt_tokens = 1016, .shared_prefix_tokens = 997}),
            "100,000 requests, 1,016 tokens in (997 shared)");
}

TEST_F(Logs, TheLongestOfALargeLogIsFound) {
  std::string text;
  for (int line = 1; line <= 1000; ++line) {
    text += std::string(line == 777 ? 500 : 1, 'X') + std::to_string(line) + '\n';
  }
  EXPECT_EQ(summarize_requests(m_gguf, parse_prompts(text, "p.txt").requests).longest_line, 777);
}

TEST_F(Logs, HealthyOnesLoseNothing) {
  converse([](auto&) {});
  converse([](auto&) {});
  EXPECT_THAT(losses(), IsEmpty());

  m_log.clear(); // what changes comes last
  for (const char* fact : {"Rain is due.", "Paths flooded near the mill.", "It is 14:05.", "Bulls in every field."}) {
    add({message("system", m_rules + fact), message("user", fact)});
  }
  EXPECT_THAT(losses(), IsEmpty());
  for (const char* example : {"examples/support.jsonl", "examples/chat.jsonl"}) {
    m_log = read_prompts(example);
    m_log.resize(6);
    EXPECT_THAT(losses(), IsEmpty()) << example;
  }
  EXPECT_EQ(find_prompt_reuse(m_gguf, {m_log[0]}).pairs, 0);
}

TEST_F(Logs, ATimestampCostsWhatFollowsIt) {
  for (int minute = 0; minute < 5; ++minute) {
    add({message("system", fmt::format("It is 9:0{}. {}", minute, m_rules)), message("user", std::to_string(minute))});
  }
  const auto found = losses();
  ASSERT_THAT(found, only(ReuseBreak::changing_system_prompt));
  const auto model = load_vocabulary(m_gguf);
  EXPECT_NEAR(found[0].tokens, text_tokens(*model, m_rules + "<|im_end|>\n<|im_start|>user\n").size(), 3);
  EXPECT_EQ(std::tuple(found[0].pairs, found[0].previous_line, found[0].line), std::tuple(4, 1, 2));
  EXPECT_THAT(found[0].before, HasSubstr("9:00"));
  EXPECT_THAT(found[0].after, HasSubstr("9:01"));
}

TEST_F(Logs, ToolsThatMoveOrChangeAreToldApart) {
  add({message("user", "A")}, {"weather", "buses", "tides"});
  add({message("user", "B")}, {"buses", "weather", "tides"});
  EXPECT_THAT(losses(), only(ReuseBreak::reordered_tools));
  m_log.pop_back();
  add({message("user", "B")}, {"buses", "tides"});
  EXPECT_THAT(losses(), only(ReuseBreak::changing_tools));
}

TEST_F(Logs, AHistoryThatSlidesOrIsEditedIsFound) {
  converse([](auto& history) {
    if (history.size() > 5) {
      history.erase(history.begin() + 1, history.begin() + 3);
    }
  });
  EXPECT_THAT(losses(), only(ReuseBreak::sliding_history));
  EXPECT_EQ(losses().at(0).pairs, 3);
  m_log.clear();
  converse([](auto& history) {
    if (history.size() > 3) {
      history[history.size() - 3]["content"] = "(shortened)";
    }
  });
  EXPECT_THAT(losses(), only(ReuseBreak::edited_history));
}

TEST_F(Logs, DroppedToolRoundsAreFound) {
  const OrderedJson question = message("user", "Will it rain?");
  const OrderedJson call{{"role", "assistant"}, {"function_call", {{"name", "weather"}}}};
  const OrderedJson answer = message("assistant", "It will stay dry until the evening.");
  add({question, call}, {"weather"});
  add({question, call, message("tool", "dry"), answer}, {"weather"});
  add({question, call, message("tool", "dry"), answer, message("user", "Good")}, {"weather"});
  EXPECT_THAT(losses(), IsEmpty());
  m_log.pop_back();
  add({question, answer, message("user", "Good")}, {"weather"});
  EXPECT_THAT(losses(), only(ReuseBreak::dropped_tool_round));
}

TEST_F(Logs, DroppedThinkingIsFoundUnlessTheTemplateDropsItAnyway) {
  const std::string thinking = "<think>They want hills.</think>";
  converse([&](auto& history) { history.back()["content"] = replace_all(history.back()["content"], thinking, ""); },
           thinking);
  EXPECT_THAT(losses(), only(ReuseBreak::dropped_thinking));
  EXPECT_THAT(find_prompt_reuse(random_model(96, template_of("Qwen-Qwen3-0.6B")).gguf, m_log).losses, IsEmpty());
}

} // namespace
} // namespace armdyno
