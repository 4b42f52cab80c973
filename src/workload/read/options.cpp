#include "workload/read/options.hpp"

#include "util/error.hpp"
#include "util/text.hpp"

#include <algorithm>

namespace armdyno {
namespace {

// Gemini writes a schema's types in capitals.
OrderedJson json_schema(OrderedJson schema) {
  for (auto item = schema.begin(); schema.is_structured() && item != schema.end(); ++item) {
    const bool is_type = schema.is_object() && item.key() == "type" && item->is_string();
    *item = is_type ? OrderedJson(lowercase(item->get<std::string>())) : json_schema(std::move(*item));
  }
  return schema;
}

void add_tool(const OrderedJson& json, const LogPlace& place, OrderedJson& body) {
  Fields tool(json, place, "a tool");
  const std::string type = tool.take_text({"type"});
  if (const OrderedJson* inner = tool.take({"function", "tool_spec"})) {
    add_tool(*inner, place, body);
  } else if (const OrderedJson list = tool.take_list({"function_declarations"}); !list.empty()) {
    for (const OrderedJson& declaration : list) {
      add_tool(declaration, place, body);
    }
  } else {
    const std::string name = tool.take_text({"name"});
    if (name.empty() || !is_one_of(type, {"", "function", "custom"})) {
      place.refuse(fmt::format("has a tool that is not a named function, under \"tools\": {:.60}", json.dump()),
                   "llama-server takes only functions that the app runs itself. Remove the others.");
    }
    OrderedJson function{{"name", name}, {"description", tool.take_text({"description"})}};
    if (const OrderedJson* schema = tool.take({"parameters", "input_schema", "parameters_json_schema"})) {
      const OrderedJson* bedrock = schema->size() == 1 ? find_field(*schema, {"json"}) : nullptr;
      function["parameters"] = json_schema(bedrock != nullptr ? *bedrock : *schema);
    }
    if (const OrderedJson* deferred = tool.take({"defer_loading"})) {
      function["defer_loading"] = *deferred;
    }
    body["tools"].push_back({{"type", "function"}, {"function", std::move(function)}});
  }
  tool.finish();
}

OrderedJson tool_choice(const OrderedJson& choice) {
  if (choice.is_string()) {
    const std::string mode = lowercase(choice.get<std::string>());
    return mode == "any" ? "required" : mode;
  }
  const OrderedJson* function = find_field(choice, {"function", "tool"});
  if (const OrderedJson* name = find_field(function != nullptr ? *function : choice, {"name"})) {
    return {{"type", "function"}, {"function", {{"name", *name}}}};
  }
  if (const OrderedJson* mode = find_field(choice, {"type", "mode"})) {
    return tool_choice(*mode);
  }
  return choice.is_object() && !choice.empty() ? tool_choice(choice.begin().key()) : OrderedJson(choice.dump());
}

void take_tools(Fields& record, OrderedJson& body) {
  for (const OrderedJson& tool : record.take_list({"tools", "functions"})) {
    add_tool(tool, record.place(), body);
  }
  if (const OrderedJson* choice = record.take({"tool_choice", "function_call", "function_calling_config"})) {
    body["tool_choice"] = tool_choice(*choice);
  }
}

OrderedJson schema_format(OrderedJson schema) {
  return {{"type", "json_schema"}, {"json_schema", {{"schema", std::move(schema)}}}};
}

void take_format(Fields& record, OrderedJson& body) {
  const OrderedJson any_object{{"type", "json_object"}};
  if (record.take_text({"response_mime_type"}) == "application/json") {
    body["response_format"] = any_object;
  }
  if (const OrderedJson* schema = record.take({"response_schema", "response_json_schema", "json_schema"})) {
    body["response_format"] = schema_format(json_schema(*schema));
  }
  if (const OrderedJson* format = record.take({"response_format"})) {
    if (!format->is_object()) {
      record.refuse_last("an object");
    }
    body["response_format"] = *format;
  }
}

// The Responses API's and Anthropic's {"type": ...}, or Ollama's "json" or bare schema. Data sets use the key as a
// label.
void take_vendor_format(Fields& record, OrderedJson& body) {
  const OrderedJson* format = record.peek({"format", "output_format"});
  if (format == nullptr || (!format->is_object() && *format != "json")) {
    return;
  }
  record.take({"format", "output_format"});
  const OrderedJson type = format->is_object() ? format->value("type", OrderedJson()) : OrderedJson("json_object");
  if (type == "json_schema") {
    body["response_format"] = schema_format(format->value("schema", OrderedJson::object()));
  } else if (type == "json_object" || type == "text") {
    body["response_format"] = {{"type", type}};
  } else {
    body["response_format"] = schema_format(*format);
  }
}

// Null if there is none. A table holds its numbers as text.
OrderedJson take_number(Fields& record, Keys keys) {
  const OrderedJson* value = record.take(keys);
  if (value == nullptr || value->is_number()) {
    return value != nullptr ? *value : OrderedJson();
  }
  if (!value->is_string() || !parse_number<double>(value->get_ref<const std::string&>())) {
    record.refuse_last("a number", "Write it as in 0.7 or 128, or leave it out.");
  }
  return parse_ordered_json(value->get_ref<const std::string&>(), record.place().name + " in a setting,");
}

void take_settings(Fields& record, OrderedJson& body) {
  const OrderedJson limit = take_number(record, {"max_completion_tokens", "max_tokens", "max_output_tokens",
                                                 "max_new_tokens", "n_predict", "num_predict"});
  if (limit.is_number() && limit >= 1) { // llama.cpp's -1 is no limit
    body["max_tokens"] = static_cast<int>(std::min(limit.get<double>(), 1e9));
  }
  for (const char* name : {"temperature",
                           "top_k",
                           "top_p",
                           "min_p",
                           "typical_p",
                           "top_n_sigma",
                           "seed",
                           "repeat_penalty",
                           "repeat_last_n",
                           "presence_penalty",
                           "frequency_penalty",
                           "dry_multiplier",
                           "dry_base",
                           "dry_allowed_length",
                           "dry_penalty_last_n",
                           "xtc_probability",
                           "xtc_threshold",
                           "mirostat",
                           "mirostat_tau",
                           "mirostat_eta",
                           "reasoning_budget_tokens"}) {
    if (OrderedJson number = take_number(record, {name}); number.is_number()) {
      body[name] = std::move(number);
    }
  }
  if (const OrderedJson* stop = record.take({"stop", "stop_sequences"})) {
    if (!std::ranges::all_of(*stop, &OrderedJson::is_string) || stop->is_object()) {
      record.refuse_last("text");
    }
    body["stop"] = *stop;
  }
  for (const char* name : {"parallel_tool_calls", "grammar", "logit_bias", "samplers", "chat_template_kwargs",
                           "reasoning_effort", "reasoning_format"}) {
    if (const OrderedJson* value = record.take({name})) {
      body[name] = *value;
    }
  }
}

} // namespace

void take_options(Fields& record, OrderedJson& body) {
  take_tools(record, body);
  take_format(record, body);
  take_vendor_format(record, body);
  take_settings(record, body);
  for (const char* name :
       {"generation_config", "inference_config", "tool_config", "config", "options", "text", "extra_body"}) {
    if (const OrderedJson* group = record.peek({name}); group != nullptr && group->is_object()) {
      record.take({name});
      Fields inner(*group, record.place(), "settings");
      take_options(inner, body);
      inner.finish();
    }
  }
}

} // namespace armdyno
