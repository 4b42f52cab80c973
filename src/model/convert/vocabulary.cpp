#include "model/convert/vocabulary.hpp"

#include "model/convert/tokenizer_files.hpp"
#include "model/convert/unsupported.hpp"
#include "util/json.hpp"
#include "util/progress.hpp"
#include "util/text.hpp"

#include <algorithm>
#include <unordered_map>

namespace armdyno {
namespace {

// llama.cpp's converter gives these to SentencePiece tokens that no merge should produce.
constexpr float k_added_score = -1000;
constexpr float k_padding_score = -10000;

struct AddedToken {
  std::string text;
  bool special = false;
};

Vocabulary read_learned_tokens(const ModelFolder& folder, const JsonSection& tokenizer, int size) {
  // Some byte-level models ship a tokenizer.model too, in tiktoken's format.
  const bool is_byte_level = !tokenizer.empty() && !tokenizer.section("model").flag("byte_fallback").value_or(false);
  if (folder.has("tokenizer.model") && !is_byte_level) {
    return parse_sentencepiece(read_file(folder.path / "tokenizer.model"), folder.path / "tokenizer.model", size);
  }
  if (folder.has("tokenizer.json")) {
    return parse_tokenizer_json(tokenizer, size);
  }
  if (folder.has("vocab.json") || folder.has("tekken.json")) {
    throw Unsupported("it has no tokenizer.json");
  }
  throw InputError(folder.label + " has no tokenizer: neither tokenizer.json nor tokenizer.model",
                   "Copy the tokenizer's files from the model that this one was trained from.");
}

// Three generations of transformers each keep them in another file. The later source wins.
std::map<int, AddedToken> added_tokens(const ModelFolder& folder, const JsonSection& tokenizer,
                                       const JsonSection& settings) {
  std::map<int, AddedToken> added;
  const auto add = [&](std::optional<int> id, const JsonSection& token) {
    if (!id || token.text("content").value_or("").empty()) {
      token.refuse(id ? "content" : "id", "stated for each added token");
    }
    added[*id] = {*token.text("content"), token.flag("special").value_or(false)};
  };
  const JsonSection ids = folder.read_json("added_tokens.json");
  for (const std::string& text : ids.keys()) {
    if (const auto id = ids.count(text)) {
      added[*id] = {text};
    }
  }
  for (const JsonSection& token : tokenizer.sections("added_tokens")) {
    add(token.count("id"), token);
  }
  const JsonSection by_id = settings.section("added_tokens_decoder");
  for (const std::string& key : by_id.keys()) {
    const auto id = parse_number<int>(key);
    add(id >= 0 ? id : std::nullopt, by_id.section(key));
  }
  return added;
}

// Models often leave their markers unflagged. llama.cpp's converter treats these forms as control tokens.
bool looks_special(std::string_view text) {
  const auto is_between = [&](std::string_view start, std::string_view end) {
    return text.starts_with(start) && text.ends_with(end);
  };
  return is_between("<|", "|>") || is_between("<｜", "｜>") || is_between("<unused", ">") || text == "<pad>" ||
         text == "<mask>" || text == "<2mass>" || text == "[@BOS@]";
}

void complete_tokens(std::vector<VocabularyEntry>& tokens, const std::map<int, AddedToken>& added) {
  for (const auto& [id, token] : added) {
    if (id >= std::ssize(tokens)) {
      note(fmt::format("Leaving out added tokens from {} on: the model has no embedding for them", token.text));
      break;
    }
    tokens[id] = token.special || looks_special(token.text)
                     ? VocabularyEntry{token.text, LLAMA_TOKEN_TYPE_CONTROL, k_added_score}
                     : VocabularyEntry{replace_all(token.text, "▁", " "), LLAMA_TOKEN_TYPE_USER_DEFINED, k_added_score};
  }
  for (size_t id = 0; id < tokens.size(); ++id) {
    if (tokens[id].type == LLAMA_TOKEN_TYPE_UNDEFINED) {
      tokens[id] = {fmt::format("[PAD{}]", id), LLAMA_TOKEN_TYPE_UNUSED, k_padding_score};
    }
  }
}

using TokenIds = std::unordered_map<std::string_view, int>;

TokenIds index_tokens(const std::vector<VocabularyEntry>& tokens, const ModelFolder& folder) {
  TokenIds ids(tokens.size());
  for (int id = 0; id < std::ssize(tokens); ++id) {
    // llama.cpp reads a token up to its first NUL, names empty ones itself, and aborts on two alike.
    const std::string_view text = tokens[id].text.c_str(); // NOLINT(readability-redundant-string-cstr)
    if (const auto [earlier, is_new] = ids.emplace(text, id); !is_new && !text.empty()) {
      throw InputError(
          fmt::format("the tokenizer of {} has {} twice, as ids {} and {}", folder.label, text, earlier->second, id),
          "Check that all of the tokenizer's files come from the same model.");
    }
  }
  return ids;
}

// By its text in the tokenizer's settings, else by its id in config.json.
std::optional<int> token_for(const std::string& role, const JsonSection& settings, const JsonSection& config,
                             const TokenIds& ids, size_t size) {
  const std::string key = role + "_token";
  if (const Json* stated = settings.find(key)) {
    const auto text = stated->is_object() ? settings.section(key).text("content") : settings.text(key);
    if (const auto found = ids.find(text.value_or("")); found != ids.end()) {
      return found->second;
    }
  }
  const Json* id = config.find(key + "_id");
  if (id != nullptr && id->is_array() && !id->empty()) {
    id = &id->front();
  }
  const bool is_token = id != nullptr && id->is_number_unsigned() && id->get<uint64_t>() < size;
  return is_token ? std::optional(id->get<int>()) : std::nullopt;
}

void read_framing(Vocabulary& vocabulary, const JsonSection& tokenizer, const JsonSection& settings,
                  const TokenIds& ids) {
  const auto steps = pipeline_steps(tokenizer.section("post_processor"));
  // Where tokenizer.json has a post-processor, that is what runs, whatever the settings say.
  if (steps.empty()) {
    vocabulary.adds_bos = settings.flag("add_bos_token").value_or(vocabulary.is_sentencepiece() && tokenizer.empty());
    vocabulary.adds_eos = settings.flag("add_eos_token").value_or(false);
  }
  for (const JsonSection& step : steps) {
    const auto parts = step.sections("single");
    for (size_t position = 0; position < parts.size(); ++position) {
      const auto text = parts[position].section("SpecialToken").text("id");
      const auto token = text ? ids.find(*text) : ids.end();
      const auto eos = vocabulary.roles.find("eos");
      if (token != ids.end() && position == 0) {
        vocabulary.adds_bos = true;
        vocabulary.roles["bos"] = token->second;
      } else if (token != ids.end() && eos != vocabulary.roles.end() && eos->second == token->second) {
        vocabulary.adds_eos = true;
      } else if (text) {
        throw Unsupported("its tokenizer puts " + *text + " around every text");
      }
    }
  }
}

std::map<std::string, std::string> templates_in_settings(const ModelFolder& folder, const JsonSection& settings) {
  constexpr const char* key = "chat_template";
  const JsonSection holder = settings.find(key) != nullptr ? settings : folder.read_json("chat_template.json");
  std::map<std::string, std::string> templates;
  if (holder.find(key) != nullptr && holder.find(key)->is_array()) {
    for (const JsonSection& named : holder.sections(key)) {
      templates[named.text("name").value_or("default")] = named.text("template").value_or("");
    }
  } else if (const auto text = holder.text(key)) {
    templates["default"] = *text;
  }
  return templates;
}

// As in transformers, a file of its own wins over the settings.
std::map<std::string, std::string> chat_templates(const ModelFolder& folder, const JsonSection& settings) {
  auto templates = folder.has("chat_template.jinja")
                       ? std::map<std::string, std::string>{{"default", folder.read_text("chat_template.jinja")}}
                       : templates_in_settings(folder, settings);
  for (const std::string& file : named_template_files(folder)) {
    templates[fs::path(file).stem()] = folder.read_text(file);
  }
  return templates;
}

void write_texts(gguf_context* metadata, const char* key, const auto& items, auto text_of) {
  std::vector<const char*> texts;
  texts.reserve(items.size());
  for (const auto& item : items) {
    texts.push_back(std::invoke(text_of, item).c_str());
  }
  gguf_set_arr_str(metadata, key, texts.data(), texts.size());
}

void write_chat_templates(const std::map<std::string, std::string>& templates, gguf_context* metadata) {
  std::vector<std::string> names;
  for (const auto& [name, text] : templates) {
    std::string key = "tokenizer.chat_template";
    if (name != "default") {
      std::ranges::replace_if(
          names.emplace_back(name), [](unsigned char letter) { return std::isalnum(letter) == 0; }, '_');
      key += "." + names.back();
    }
    gguf_set_val_str(metadata, key.c_str(), text.c_str());
  }
  if (!names.empty()) {
    write_texts(metadata, "tokenizer.chat_templates", names, std::identity());
  }
}

} // namespace

Vocabulary read_vocabulary(const ModelFolder& folder, const JsonSection& config, int size) {
  const JsonSection tokenizer = folder.read_json("tokenizer.json");
  const JsonSection settings =
      folder.read_json("tokenizer_config.json").over(folder.read_json("special_tokens_map.json"));
  Vocabulary vocabulary = read_learned_tokens(folder, tokenizer, size);
  complete_tokens(vocabulary.tokens, added_tokens(folder, tokenizer, settings));
  const TokenIds ids = index_tokens(vocabulary.tokens, folder);
  for (const auto& [theirs, ours] : {std::pair{"bos", "bos"},
                                     {"eos", "eos"},
                                     {"unk", "unknown"},
                                     {"pad", "padding"},
                                     {"sep", "seperator"},
                                     {"mask", "mask"}}) {
    if (const auto id = token_for(theirs, settings, config, ids, vocabulary.tokens.size())) {
      vocabulary.roles[ours] = *id;
    }
  }
  read_framing(vocabulary, tokenizer, settings, ids);
  vocabulary.adds_space = settings.flag("add_prefix_space").value_or(vocabulary.adds_space);
  vocabulary.cleans_spaces = settings.flag("clean_up_tokenization_spaces");
  // llama.cpp has a name of its own for Llama 3's pattern in this family.
  if (config.text("model_type") == "lfm2" &&
      (vocabulary.pre_tokenizer == "llama-bpe" || vocabulary.pre_tokenizer == "dbrx")) {
    vocabulary.pre_tokenizer = "lfm2";
  }
  vocabulary.chat_templates = chat_templates(folder, settings);
  return vocabulary;
}

void write_vocabulary(const Vocabulary& vocabulary, gguf_context* metadata) {
  const bool is_sentencepiece = vocabulary.is_sentencepiece();
  gguf_set_val_str(metadata, "tokenizer.ggml.model", is_sentencepiece ? "llama" : "gpt2");
  gguf_set_val_str(metadata, "tokenizer.ggml.pre", is_sentencepiece ? "default" : vocabulary.pre_tokenizer.c_str());
  write_texts(metadata, "tokenizer.ggml.tokens", vocabulary.tokens, &VocabularyEntry::text);
  std::vector<int32_t> types;
  std::vector<float> scores;
  for (const VocabularyEntry& token : vocabulary.tokens) {
    types.push_back(token.type);
    scores.push_back(token.score);
  }
  gguf_set_arr_data(metadata, "tokenizer.ggml.token_type", GGUF_TYPE_INT32, types.data(), types.size());
  if (is_sentencepiece) {
    gguf_set_arr_data(metadata, "tokenizer.ggml.scores", GGUF_TYPE_FLOAT32, scores.data(), scores.size());
  } else {
    write_texts(metadata, "tokenizer.ggml.merges", vocabulary.merges, std::identity());
  }
  for (const auto& [role, id] : vocabulary.roles) {
    gguf_set_val_u32(metadata, fmt::format("tokenizer.ggml.{}_token_id", role).c_str(), id);
  }
  gguf_set_val_bool(metadata, "tokenizer.ggml.add_bos_token", vocabulary.adds_bos);
  gguf_set_val_bool(metadata, "tokenizer.ggml.add_eos_token", vocabulary.adds_eos);
  gguf_set_val_bool(metadata, "tokenizer.ggml.add_space_prefix", is_sentencepiece && vocabulary.adds_space);
  if (vocabulary.composes_accents) {
    gguf_set_val_bool(metadata, "tokenizer.ggml.normalizer.nfc", true);
  }
  if (vocabulary.cleans_spaces) {
    gguf_set_val_bool(metadata, "tokenizer.ggml.clean_spaces", *vocabulary.cleans_spaces);
  }
  write_chat_templates(vocabulary.chat_templates, metadata);
}

} // namespace armdyno
