#include "workload/summary.hpp"

#include "util/json.hpp"
#include "util/parallel.hpp"
#include "workload/prompts.hpp"
#include "workload/render.hpp"
#include "workload/sample.hpp"

#include <fmt/core.h>

#include <map>

namespace armdyno {
namespace {

constexpr size_t k_max_rendered = 256;
constexpr size_t k_largest_rendered = 16;

struct Rendered {
  const Request* request;
  Tokens tokens;
};

std::vector<Rendered> rendered(const ChatTemplate& chat, const std::vector<const Request*>& requests) {
  std::vector<Rendered> all(requests.size());
  parallel_for(all.size(), [&](size_t index) { all[index] = {requests[index], chat.tokens(*requests[index])}; });
  return all;
}

std::vector<const Request*> largest(const std::vector<Request>& requests) {
  std::vector<const Request*> all;
  all.reserve(requests.size());
  for (const Request& request : requests) {
    all.push_back(&request);
  }
  std::ranges::stable_sort(all, std::greater(), [](const Request* request) { return request->body.size(); });
  all.resize(std::min(all.size(), k_largest_rendered));
  return all;
}

// All that comes before the conversation.
OrderedJson head_of(const Request& request) {
  const OrderedJson body = body_of(request);
  OrderedJson head = OrderedJson::object();
  for (const char* key : {"tools", "chat_template_kwargs", "reasoning_effort"}) {
    if (body.contains(key)) {
      head[key] = body[key];
    }
  }
  head["messages"] = OrderedJson::array();
  for (const OrderedJson& message : body["messages"]) {
    if (message["role"] != "system" && message["role"] != "developer") {
      break;
    }
    head["messages"].push_back(message);
  }
  return head;
}

// The requests with the commonest head if they are most, or else all.
std::vector<const Rendered*> sharers(const std::vector<Rendered>& sample) {
  std::map<std::string, std::vector<const Rendered*>> by_head;
  std::vector<const Rendered*> all;
  for (const Rendered& one : sample) {
    by_head[head_of(*one.request).dump()].push_back(&one);
    all.push_back(&one);
  }
  const auto most =
      std::ranges::find_if(by_head, [&](const auto& group) { return 2 * group.second.size() > all.size(); });
  return most != by_head.end() ? most->second : all;
}

OrderedJson shared_body(const std::vector<const Rendered*>& group) {
  OrderedJson shared = head_of(*group.front()->request);
  OrderedJson messages = body_of(*group.front()->request)["messages"];
  for (const Rendered* one : group) {
    const OrderedJson body = body_of(*one->request);
    const OrderedJson& own = body["messages"];
    messages.erase(std::mismatch(messages.begin(), messages.end(), own.begin(), own.end() - 1).first, messages.end());
    for (auto field = shared.begin(); field != shared.end();) {
      const bool differs = field.key() != "messages" && body.value(field.key(), OrderedJson()) != *field;
      field = differs ? shared.erase(field) : std::next(field);
    }
  }
  shared["messages"] = std::move(messages);
  return shared;
}

void add_what_is_shared(RequestSummary& summary, const ChatTemplate& chat, const std::vector<Rendered>& sample) {
  const auto group = sharers(sample);
  summary.sharing = static_cast<double>(group.size()) / static_cast<double>(sample.size());
  summary.shared_body = request_with(shared_body(group)).body;
  const Tokens& first = group.front()->tokens;
  size_t shared = first.size();
  for (const Rendered* one : group) {
    shared = std::min(shared, common_prefix(first, one->tokens));
  }
  if (shared == first.size()) { // one request shares all but its last message with those to come
    OrderedJson other = body_of(*group.front()->request);
    other["messages"].back()["content"] = "\x01";
    shared = common_prefix(first, chat.tokens(request_with(other)));
  }
  summary.shared_prefix_tokens = static_cast<int>(shared);
}

bool leaves_out_tools(const ChatTemplate& chat, const std::vector<Rendered>& sample) {
  for (const Rendered& one : sample) {
    OrderedJson body = body_of(*one.request);
    if (body.value("tool_choice", OrderedJson()) != "none" && body.erase("tools") > 0) {
      return chat.tokens(request_with(body)) == one.tokens;
    }
  }
  return false;
}

// Calls are counted as JSON, which is about how models write them.
int answer_tokens(const llama_model& model, const Reply& answer) {
  std::string text = answer.thinking + answer.text;
  for (const ToolCall& call : answer.tool_calls) {
    text += fmt::format(R"({{"name": "{}", "arguments": {}}})", call.name, call.arguments);
  }
  return static_cast<int>(text_tokens(model, text).size());
}

std::string with_commas(int number) {
  return number < 1000 ? std::to_string(number) : fmt::format("{},{:03}", with_commas(number / 1000), number % 1000);
}

} // namespace

RequestSummary summarize_requests(const std::filesystem::path& gguf, const std::vector<Request>& requests) {
  const auto model = load_vocabulary(gguf);
  const ChatTemplate chat(*model);
  std::vector<const Request*> chosen;
  for (const size_t index : spread_over(requests.size(), k_max_rendered)) {
    chosen.push_back(&requests[index]);
  }
  std::vector<Rendered> sample = rendered(chat, chosen);

  RequestSummary summary{.requests = static_cast<int>(requests.size()),
                         .tools_left_out = leaves_out_tools(chat, sample)};
  std::vector<int> lengths;
  std::vector<int> answers;
  for (const auto& [request, tokens] : sample) {
    lengths.push_back(static_cast<int>(tokens.size()));
    if (request->expected) {
      answers.push_back(answer_tokens(*model, *request->expected));
    }
  }
  summary.prompt_tokens = median_count(lengths);
  if (!answers.empty()) {
    summary.answer_tokens = median_count(answers);
  }
  add_what_is_shared(summary, chat, sample);

  const auto judging = split_prompts(requests).scored;
  if (requests.size() > k_max_rendered) {
    chosen = largest(requests);
    std::ranges::transform(judging, std::back_inserter(chosen), [](const Request& request) { return &request; });
    std::ranges::move(rendered(chat, chosen), std::back_inserter(sample));
  }
  const auto longest = std::ranges::max_element(sample, {}, [](const Rendered& one) { return one.tokens.size(); });
  summary.longest_prompt_tokens = static_cast<int>(longest->tokens.size());
  summary.longest_line = longest->request->line;
  return summary;
}

std::string describe(const RequestSummary& summary) {
  std::string line = fmt::format(
      "{} request{}, {} tokens in ({} shared{})", with_commas(summary.requests), summary.requests == 1 ? "" : "s",
      with_commas(summary.prompt_tokens), with_commas(summary.shared_prefix_tokens),
      summary.sharing < 1 ? fmt::format(" by {}%", static_cast<int>(100 * summary.sharing)) : "");
  if (summary.answer_tokens) {
    line += fmt::format(", {} out", with_commas(*summary.answer_tokens));
  }
  return line + (summary.tools_left_out ? "; this model's chat template leaves out the tools" : "");
}

} // namespace armdyno
