#include "workload/render.hpp"

#include "util/error.hpp"
#include "util/text.hpp"

#include <chat.h>
#include <log.h>

#include <algorithm>
#include <mutex>

// The server's own reading of a request is not in a library: this follows its oaicompat_chat_params_parse.
namespace armdyno {
namespace {

// Its errors are thrown as well.
void silence_log() {
  static std::once_flag once;
  std::call_once(once, [] { common_log_set_verbosity_thold(-1); });
}

common_json field(const common_json& object, const char* key) {
  return object.is_object() && object.contains(key) ? object.at(key) : common_json();
}

std::string schema_of(const common_json& format) {
  const std::string type = format.is_null() ? "" : format.value("type", "");
  if (type.empty() || type == "text") {
    return {};
  }
  if (type != "json_object" && type != "json_schema") {
    throw std::invalid_argument("the type of \"response_format\" is " + type +
                                ", not text, json_object or json_schema");
  }
  const common_json schema = field(format.value("json_schema", format), "schema");
  return schema.empty() ? R"({"type":"object"})" : schema.dump();
}

common_chat_templates_inputs inputs_of(const common_json& body) {
  common_chat_templates_inputs inputs;
  inputs.messages = common_chat_msgs_parse_oaicompat(body.at("messages"));
  inputs.tools = common_chat_tools_parse_oaicompat(field(body, "tools"));
  if (const common_json choice = field(body, "tool_choice"); choice.is_string()) { // it ignores a named function
    inputs.tool_choice = common_chat_tool_choice_parse_oaicompat(choice.get<std::string>());
  }
  inputs.json_schema = schema_of(field(body, "response_format"));
  inputs.grammar = body.value("grammar", "");
  inputs.parallel_tool_calls = body.value("parallel_tool_calls", true);
  inputs.reasoning_format = common_reasoning_format_from_name(body.value("reasoning_format", "deepseek"));
  inputs.chat_template_kwargs["preserve_reasoning"] = "true";
  const common_json arguments = body.value("chat_template_kwargs", common_json::object());
  if (!arguments.is_object()) {
    throw std::invalid_argument("\"chat_template_kwargs\" is not an object");
  }
  for (const auto& [key, value] : arguments.items()) {
    inputs.chat_template_kwargs[key] = value.dump();
  }
  if (const std::string effort = body.value("reasoning_effort", ""); !effort.empty()) {
    inputs.chat_template_kwargs["reasoning_effort"] = common_json::make(effort).dump();
  }
  return inputs;
}

// What the request leaves open depends on what the template can do.
void fill_defaults(common_chat_templates_inputs& inputs, const common_json& body, const common_json& abilities) {
  if (!body.contains("parallel_tool_calls")) {
    inputs.parallel_tool_calls = abilities.at("supports_parallel_tool_calls").get<bool>();
  }
  if (const common_json thinking = field(field(body, "chat_template_kwargs"), "enable_thinking");
      thinking.is_boolean()) {
    inputs.enable_thinking = thinking.get<bool>();
  }
  if (body.value("reasoning_effort", "") == "none") {
    inputs.enable_thinking = false;
    const auto levels = abilities.at("reasoning_effort_levels").get<std::vector<std::string>>();
    if (!std::ranges::contains(levels, "none")) {
      inputs.chat_template_kwargs.erase("reasoning_effort");
    }
  }
}

} // namespace

llama_model_ptr load_vocabulary(const std::filesystem::path& gguf) {
  auto params = llama_model_default_params();
  params.vocab_only = true;
  return load_model(gguf, params);
}

// A model that wants no BOS may never have seen one at the start: Granite's is its EOS, and derails what follows.
Tokens text_tokens(const llama_model& model, std::string_view text) {
  const auto* vocab = llama_model_get_vocab(&model);
  Tokens tokens = common_tokenize(vocab, std::string(text), false);
  if (const llama_token bos = llama_vocab_bos(vocab); llama_vocab_get_add_bos(vocab) && bos != LLAMA_TOKEN_NULL) {
    tokens.insert(tokens.begin(), bos);
  }
  if (tokens.empty()) {
    tokens.push_back(std::max(llama_vocab_nl(vocab), 0));
  }
  return tokens;
}

std::string token_text(const llama_model& model, std::span<const llama_token> tokens) {
  return common_detokenize(llama_model_get_vocab(&model), {tokens.begin(), tokens.end()}, false);
}

size_t common_prefix(std::span<const llama_token> a, std::span<const llama_token> b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

std::optional<std::string> server_refusal(const Request& request) {
  try {
    inputs_of(common_json::parse(request.body));
    return std::nullopt;
  } catch (const std::exception& error) {
    return error.what();
  }
}

ChatTemplate::ChatTemplate(const llama_model& model) : m_vocab(llama_model_get_vocab(&model)) {
  silence_log();
  try {
    m_templates = common_chat_templates_init(&model, "");
    m_thinks = common_chat_templates_support_enable_thinking(m_templates.get());
  } catch (const std::exception& error) {
    throw InputError(printable(fmt::format("llama.cpp cannot use the model's chat template: {:.300}", error.what())),
                     "llama-server would not start with it either. Correct the template, or remove it to use ChatML.");
  }
}

std::string ChatTemplate::text(const Request& request) const {
  try {
    const common_json body = common_json::parse(request.body);
    common_chat_templates_inputs inputs = inputs_of(body);
    inputs.enable_thinking = m_thinks;
    fill_defaults(inputs, body, common_chat_templates_get_caps(m_templates.get()));
    return common_chat_templates_apply(m_templates.get(), inputs).prompt.str();
  } catch (const std::exception& error) {
    const std::string which = request.line > 0 ? fmt::format("the request on line {}", request.line) : "a request";
    // A template's own complaint comes last, after an excerpt of its source.
    const std::string_view reason = trim(error.what());
    throw InputError(printable(fmt::format("the model's chat template refuses {}: {:.300}", which,
                                           reason.substr(reason.rfind('\n') + 1))),
                     "llama-server would refuse it too. Change the request to suit this model, or remove it.");
  }
}

Tokens ChatTemplate::tokens(const Request& request) const {
  Tokens tokens = common_tokenize(m_vocab, text(request), true, true);
  if (tokens.empty()) {
    throw InputError("the model's chat template gives an empty prompt", "Correct it, or remove it to use ChatML.");
  }
  return tokens;
}

} // namespace armdyno
