#include "model/convert/tokenizer_files.hpp"
#include "model/convert/unsupported.hpp"
#include "util/json.hpp"
#include "util/text.hpp"

#include <array>

namespace armdyno {
namespace {

// A pipeline in words, with every setting that changes its result, so that pipelines compare as text.
std::string describe(const JsonSection& stage) {
  std::vector<std::string> steps;
  for (const JsonSection& step : pipeline_steps(stage)) {
    std::string text = step.text("type").value_or("");
    const auto mention = [&](const char* key, bool fallback) {
      text += step.flag(key).value_or(fallback) ? fmt::format(" {}", key) : "";
    };
    const JsonSection pattern = step.section("pattern");
    const std::string matched = pattern.text("Regex").value_or("'" + pattern.text("String").value_or("") + "'");
    if (text == "ByteLevel") {
      mention("use_regex", true);
      mention("add_prefix_space", false);
    } else if (text == "Digits") {
      mention("individual_digits", false);
    } else if (text == "Split") {
      // Keeping only the matches is the same as isolating them, as the patterns that we know leave nothing between.
      const bool keeps_matches = step.text("behavior") == "Removed" && step.flag("invert") == true;
      text += fmt::format(" {} {}", keeps_matches ? "Isolated" : step.text("behavior").value_or(""), matched);
      if (!keeps_matches) {
        mention("invert", false);
      }
    } else if (text == "Replace") {
      text += fmt::format(" {} {}", matched, step.text("content").value_or(""));
    } else if (text == "Prepend") {
      text += " " + step.text("prepend").value_or("");
    } else if (text == "Metaspace") {
      const bool prepends = step.text("prepend_scheme") != "never" && step.flag("add_prefix_space").value_or(true);
      text += fmt::format(" {}{}", step.text("replacement").value_or(""), prepends ? " prepend" : "");
      mention("split", true);
    }
    steps.push_back(text);
  }
  return join(steps, ", ");
}

std::string splitting_on(std::string_view words, std::string_view digits, std::string_view after_symbols) {
  return fmt::format(R"(Split Isolated {}|{}| ?[^\s\p{{L}}\p{{N}}]+[{}]*|\s*[\r\n]+|\s+(?!\S)|\s+, ByteLevel)", words,
                     digits, after_symbols);
}

// llama.cpp has each pre-tokenizer built in, under a name. The pattern alone does not settle which.
std::string pre_tokenizer_name(const JsonSection& file) {
  constexpr std::string_view words = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+)";
  constexpr std::string_view cased_words =
      R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|)"
      R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)";
  struct Known {
    const char* name;
    std::string pipeline;
    bool ignores_merges; // a word that is a token is taken whole
  };
  const std::array<Known, 6> known{{
      {"gpt-2", "ByteLevel use_regex", false},
      {"smollm", "Digits individual_digits, ByteLevel use_regex", false},
      {"qwen2", splitting_on(words, R"(\p{N})", R"(\r\n)"), false},
      {"llama-bpe", splitting_on(words, R"(\p{N}{1,3})", R"(\r\n)"), true},
      {"dbrx", splitting_on(words, R"(\p{N}{1,3})", R"(\r\n)"), false},
      {"tekken", splitting_on(cased_words, R"(\p{N})", R"(\r\n/)"), true},
  }};
  // llama.cpp never composes accents, for Qwen either, and typed text has them composed already.
  if (const std::string normalizer = describe(file.section("normalizer")); !normalizer.empty() && normalizer != "NFC") {
    throw Unsupported("its tokenizer normalizes text with " + normalizer);
  }
  const std::string pipeline = describe(file.section("pre_tokenizer"));
  const bool ignores_merges = file.section("model").flag("ignore_merges").value_or(false);
  for (const Known& candidate : known) {
    if (candidate.pipeline == pipeline && candidate.ignores_merges == ignores_merges) {
      return candidate.name;
    }
  }
  throw Unsupported("its tokenizer.json has an unknown pre-tokenizer");
}

// For a SentencePiece model that transformers has rewritten as a BPE.
bool adds_space(const JsonSection& file) {
  const std::string pipeline = describe(file.section("normalizer")) + "; " + describe(file.section("pre_tokenizer"));
  if (pipeline == "Prepend ▁, Replace ' ' ▁; " || pipeline == "; Metaspace ▁ prepend") {
    return true;
  }
  // Gemma's splits on spaces after it has replaced them all.
  if (pipeline == "Replace ' ' ▁; " || pipeline == "; Metaspace ▁" ||
      pipeline == "Replace ' ' ▁; Split MergedWithPrevious ' '") {
    return false;
  }
  throw Unsupported("its tokenizer.json has an unknown way of marking spaces");
}

// Merges are "left right" from tokenizers before 0.20, and ["left", "right"] since.
template <typename Visit> void for_each_merge(const JsonSection& model, Visit visit) {
  const Json* merges = model.find("merges");
  if (merges == nullptr || !merges->is_array()) {
    model.refuse("merges", "a list");
  }
  for (const Json& merge : *merges) {
    const auto* joined = merge.get_ptr<const std::string*>();
    if (const size_t space = joined != nullptr ? joined->find(' ', 1) : std::string::npos; space != std::string::npos) {
      visit(joined->substr(0, space), joined->substr(space + 1));
    } else if (merge.is_array() && merge.size() == 2 && merge[0].is_string() && merge[1].is_string()) {
      visit(merge[0].get_ref<const std::string&>(), merge[1].get_ref<const std::string&>());
    } else {
      model.refuse("merges", "a list of pairs of tokens");
    }
  }
}

std::vector<VocabularyEntry> read_tokens(const JsonSection& model, int size) {
  const JsonSection ids = model.section("vocab");
  if (ids.empty()) {
    model.refuse("vocab", "an object that gives each token's id");
  }
  std::vector<VocabularyEntry> tokens(size);
  for (const auto& [text, id] : ids.json().get_ref<const Json::object_t&>()) {
    if (!id.is_number_unsigned() || id.get<uint64_t>() >= tokens.size()) {
      ids.refuse(text, fmt::format("a token id below config.json's vocab_size of {}", size));
    }
    VocabularyEntry& token = tokens[id.get<size_t>()];
    if (token.type != LLAMA_TOKEN_TYPE_UNDEFINED) {
      ids.refuse(text, "an id that no other token has");
    }
    token = {text, LLAMA_TOKEN_TYPE_NORMAL};
  }
  return tokens;
}

// llama.cpp merges by the score of the result, so an earlier merge must give a higher one.
void score_by_merges(const JsonSection& model, std::vector<VocabularyEntry>& tokens) {
  const JsonSection ids = model.section("vocab");
  float score = 0;
  for_each_merge(model, [&](const std::string& left, const std::string& right) {
    if (const auto id = ids.count(left + right); id && tokens[*id].score == 0) {
      tokens[*id].score = --score;
    }
  });
  for (VocabularyEntry& token : tokens) {
    if (token.text.size() == 6 && token.text.starts_with("<0x") && token.text.ends_with('>')) {
      token.type = LLAMA_TOKEN_TYPE_BYTE;
    } else if (token.score == 0) {
      token.score = score - 1;
    }
  }
}

} // namespace

std::vector<JsonSection> pipeline_steps(const JsonSection& stage) {
  if (stage.text("type") != "Sequence") {
    return stage.empty() ? std::vector<JsonSection>() : std::vector{stage};
  }
  std::vector<JsonSection> steps;
  for (const char* key : {"normalizers", "pretokenizers", "processors"}) {
    for (const JsonSection& part : stage.sections(key)) {
      std::ranges::move(pipeline_steps(part), std::back_inserter(steps));
    }
  }
  return steps;
}

Vocabulary parse_tokenizer_json(const JsonSection& file, int size) {
  const JsonSection model = file.section("model");
  if (model.empty()) {
    file.refuse("model", "an object with the tokens and merges");
  }
  if (const std::string kind = model.text("type").value_or("BPE"); kind != "BPE") {
    throw Unsupported("its tokenizer is a " + kind);
  }
  if (!model.text("continuing_subword_prefix").value_or("").empty() ||
      !model.text("end_of_word_suffix").value_or("").empty()) {
    throw Unsupported("its tokenizer marks the parts of words");
  }
  Vocabulary vocabulary;
  vocabulary.tokens = read_tokens(model, size);
  if (model.flag("byte_fallback").value_or(false)) {
    vocabulary.adds_space = adds_space(file);
    score_by_merges(model, vocabulary.tokens);
    return vocabulary;
  }
  vocabulary.pre_tokenizer = pre_tokenizer_name(file);
  vocabulary.composes_accents = describe(file.section("normalizer")) == "NFC";
  // Bytes are spelled with accented letters, which do not survive another encoding or Unicode form.
  if (model.section("vocab").find("Ġ") == nullptr) {
    throw InputError(file.source() + " has no token for a space (Ġ), as if an editor had re-encoded its accents",
                     "Fetch it again from the original model.");
  }
  for_each_merge(model, [&](const std::string& left, const std::string& right) {
    vocabulary.merges.push_back(left + ' ' + right);
  });
  return vocabulary;
}

} // namespace armdyno
