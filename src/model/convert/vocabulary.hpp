#pragma once

#include "model/source/model_folder.hpp"

#include <gguf.h>
#include <llama.h>

#include <map>

namespace armdyno {

struct VocabularyEntry {
  std::string text;
  llama_token_type type = LLAMA_TOKEN_TYPE_UNDEFINED;
  float score = 0; // SentencePiece merges the pair with the highest first
};

// A tokenizer in llama.cpp's terms.
struct Vocabulary {
  std::string pre_tokenizer;           // llama.cpp's name for that of a byte-level BPE; empty for SentencePiece
  std::vector<VocabularyEntry> tokens; // one for each row of the embedding
  std::vector<std::string> merges;     // for a byte-level BPE
  std::map<std::string, int> roles;    // such as "bos" and "padding", as in llama.cpp's keys
  bool adds_bos = false;
  bool adds_eos = false;
  bool adds_space = false;
  bool composes_accents = false;
  std::optional<bool> cleans_spaces;                 // before punctuation, when decoding
  std::map<std::string, std::string> chat_templates; // the main one is "default"

  bool is_sentencepiece() const { return pre_tokenizer.empty(); }
};

// Throws Unsupported for a tokenizer that is not known to work the same in llama.cpp.
Vocabulary read_vocabulary(const ModelFolder& folder, const JsonSection& config, int size);
void write_vocabulary(const Vocabulary& vocabulary, gguf_context* metadata);

} // namespace armdyno
