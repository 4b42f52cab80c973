#include "workload/prompts.hpp"

#include "util/error.hpp"
#include "util/file.hpp"
#include "util/json.hpp"
#include "util/parallel.hpp"
#include "util/text.hpp"
#include "workload/render.hpp"

#include <algorithm>
#include <set>

namespace armdyno {
namespace {

constexpr uint64_t k_max_file_bytes = 64U << 20U;
constexpr size_t k_max_message_bytes = 1U << 20U;
constexpr size_t k_max_scored_prompts = 8;

[[noreturn]] void refuse(const std::string& place, std::string_view cause) {
  throw InputError(
      fmt::format("{} {}", place, cause),
      R"(Give one prompt a line, as plain text or as {"messages": [{"role": "user", "content": "..."}]}.)");
}

// The first of these keys that has a value. Null if `object` is not one.
const Json* first_of(const Json& object, std::initializer_list<const char*> keys) {
  for (const char* key : keys) {
    if (const auto found = object.find(key); found != object.end() && !found->is_null()) {
      return &*found;
    }
  }
  return nullptr;
}

// Of a string, or of a list of parts as OpenAI, Anthropic and Gemini write them. Images and tool calls have none.
std::string text_of(const Json* content, const std::string& place) {
  if (content == nullptr) {
    return {};
  }
  if (!content->is_string() && !content->is_array()) {
    refuse(place, fmt::format("has {} where text should be", content->type_name()));
  }
  std::vector<std::string> parts;
  for (const Json& part : *content) { // a string is a range of itself
    if (const Json* text = part.is_object() ? first_of(part, {"text"}) : &part; text != nullptr && text->is_string()) {
      parts.push_back(text->get<std::string>());
    }
  }
  return std::string(trim(replace_all(join(parts, "\n"), "\r\n", "\n")));
}

const Json* role_of(const Json& message) {
  return first_of(message, {"role", "from"});
}

Message message_of(const Json& json, const std::string& place) {
  static const std::map<std::string, std::string> roles = {
      {"system", "system"},       {"developer", "system"}, {"user", "user"},     {"human", "user"},
      {"tool", "user"},           {"function", "user"},    {"gpt", "assistant"}, {"model", "assistant"},
      {"assistant", "assistant"}, {"bot", "assistant"},    {"ai", "assistant"}};
  const std::string role = text_of(role_of(json), place);
  const auto known = roles.find(lowercase(role));
  if (known == roles.end()) {
    refuse(place, role.empty() ? "has a message without a role"
                               : fmt::format("has the role \"{:.40}\", not system, user or assistant", role));
  }
  return {known->second, text_of(first_of(json, {"content", "value", "parts", "text"}), place)};
}

bool is_conversation(const Json& json) {
  return json.is_array() && !json.empty() && role_of(json.front()) != nullptr;
}

// Drops empty messages, and the answer that a training example ends with.
Request finished(Request prompt, const std::string& place) {
  for (const Message& message : prompt) {
    if (message.content.size() > k_max_message_bytes) {
      throw InputError(place + " has a message of over 1 MiB", "Shorten it, or put each prompt on a line of its own.");
    }
  }
  std::erase_if(prompt, [](const Message& message) { return message.content.empty(); });
  while (!prompt.empty() && prompt.back().role == "assistant") {
    prompt.pop_back();
  }
  if (std::ranges::find(prompt, "user", &Message::role) == prompt.end()) {
    refuse(place, "has nothing from the user to answer");
  }
  return prompt;
}

Request prompt_of(const Json& record, const std::string& place) {
  if (const Json* request = first_of(record, {"body"}); request != nullptr && request->is_object()) {
    return prompt_of(*request, place); // a line of OpenAI's batch format
  }
  const Json* main =
      record.is_object()
          ? first_of(record, {"messages", "conversations", "conversation", "contents", "prompt", "instruction",
                              "question", "query", "turns", "input", "text", "user", "content"})
          : &record;
  if (main == nullptr) {
    refuse(place, R"(has nothing under "messages", "conversations", "prompt", "instruction" or "text")");
  }
  Request prompt{{"system", text_of(first_of(record, {"system", "system_prompt"}), place)}};
  if (is_conversation(*main)) {
    for (const Json& message : *main) {
      prompt.push_back(message_of(message, place));
    }
  } else {
    // Of a list of turns without their answers, only the first can be asked.
    std::string text = text_of(main->is_array() && !main->empty() ? &main->front() : main, place);
    if (const Json* input = first_of(record, {"input", "context"}); input && input != main && input->is_string()) {
      text += "\n\n" + text_of(input, place);
    }
    prompt.push_back({"user", std::string(trim(text))});
  }
  return finished(std::move(prompt), place);
}

// Collects prompts from JSON values, each a prompt, a list of prompts, or the next message of a transcript.
class JsonPrompts {
public:
  void add(const Json& json, const std::string& place) {
    if (const Json* list = first_of(json, {"prompts", "data"}); list != nullptr && list->is_array()) {
      add(*list, place);
    } else if (json.is_array() && !is_conversation(json)) {
      for (size_t index = 0; index < json.size(); ++index) {
        m_prompts.push_back(prompt_of(json[index], fmt::format("{}, item {},", place, index + 1)));
      }
    } else if (role_of(json) != nullptr && first_of(json, {"content", "value"}) != nullptr) {
      add_message(message_of(json, place), place);
    } else {
      m_prompts.push_back(prompt_of(json, place));
    }
  }

  std::vector<Request> take() { return std::move(m_prompts); }

private:
  // Nothing marks where one conversation ends, so each of the user's messages is a prompt.
  void add_message(const Message& message, const std::string& place) {
    if (message.role == "system" && message.content.size() > k_max_shared_bytes) {
      refuse(place, "has a system message of over 16 KiB on a line of its own");
    }
    if (message.role == "system") {
      m_system = message.content;
    } else if (message.role == "user") {
      m_prompts.push_back(finished({{"system", m_system}, message}, place));
    }
  }

  static constexpr size_t k_max_shared_bytes = 16U << 10U; // it is copied into every prompt after it
  std::vector<Request> m_prompts;
  std::string m_system;
};

// Plain prompts may start with a bracket too, as in "[urgent] ..." and "{name} ...".
bool looks_like_json(std::string_view text) {
  const size_t first = text.find_first_not_of("[{ \t\n");
  return first != std::string_view::npos && (text[first] == '"' || text[first] == '\'') &&
         !trim(text.substr(0, first)).empty();
}

void require_utf8(std::string_view line, const std::string& place) {
  try {
    if (line.find('\0') == std::string_view::npos && !Json(line).dump().empty()) {
      return;
    }
  } catch (const Json::type_error&) { // NOLINT(bugprone-empty-catch): refused below
  }
  throw InputError(place + " is not UTF-8 text", "Save the file as plain text with the encoding UTF-8.");
}

} // namespace

ARMDYNO_DEFINE_JSON(Message, role, content)

std::vector<Request> parse_prompts(std::string_view text, const fs::path& name) {
  const std::string extension = lowercase(name.extension().string());
  if (extension == ".csv" || extension == ".tsv") {
    refuse(name.string(), "is a table, and nothing says which column holds the prompts");
  }
  // Files that were joined have byte-order marks in the middle too.
  const std::string clean =
      replace_all(replace_all(replace_all(std::string(text), "\xEF\xBB\xBF", ""), "\r\n", "\n"), "\r", "\n");
  const auto all_lines = lines(clean);
  const auto for_each_line = [&](const auto& visit) {
    for (size_t index = 0; index < all_lines.size(); ++index) {
      if (const auto line = trim(all_lines[index]); !line.empty()) {
        visit(line, fmt::format("{}, line {},", name.string(), index + 1));
      }
    }
  };
  for_each_line(require_utf8);

  std::vector<Request> prompts;
  const std::string_view body = trim(clean);
  const bool mostly_json = 2 * std::ranges::count_if(all_lines, looks_like_json) >
                           std::ranges::count_if(all_lines, [](auto line) { return !trim(line).empty(); });
  if (!body.empty() && (extension == ".json" || extension == ".jsonl" || looks_like_json(body) || mostly_json)) {
    JsonPrompts found;
    if (!Json::accept(body.substr(0, body.find('\n'))) && (extension != ".jsonl" || Json::accept(body))) {
      found.add(parse_json(clean, name.string()), name.string());
    } else {
      for_each_line([&](auto line, const auto& place) { found.add(parse_json(line, place), place); });
    }
    prompts = found.take();
  } else {
    for_each_line(
        [&](auto line, const auto& place) { prompts.push_back(finished({{"user", std::string(line)}}, place)); });
  }
  if (prompts.empty()) {
    refuse(name.string(), "holds no prompts");
  }
  return prompts;
}

std::vector<Request> read_prompts(const fs::path& path) {
  return parse_prompts(read_file(path, k_max_file_bytes), path);
}

SplitPrompts split_prompts(const std::vector<Request>& prompts) {
  std::set<Request> seen;
  std::vector<const Request*> distinct;
  for (const Request& prompt : prompts) {
    if (seen.insert(prompt).second) {
      distinct.push_back(&prompt);
    }
  }
  const size_t stride = std::max<size_t>(2, (distinct.size() + k_max_scored_prompts - 1) / k_max_scored_prompts);
  SplitPrompts split;
  for (size_t index = 0; index < distinct.size(); ++index) {
    (index % stride == 0 ? split.scored : split.calibration).push_back(*distinct[index]);
  }
  return split;
}

std::vector<int> prompt_lengths(const fs::path& gguf, const std::vector<Request>& prompts) {
  auto params = llama_model_default_params();
  params.vocab_only = true;
  const auto model = load_model(gguf, params);
  std::vector<int> lengths(prompts.size());
  parallel_for(prompts.size(), [&](size_t index) {
    lengths[index] = static_cast<int>(ChatTemplate(*model).tokens(prompts[index]).size());
  });
  return lengths;
}

Request user_request(std::string_view text) {
  return {{"user", std::string(text)}};
}

} // namespace armdyno
