#pragma once

#include "model/llama_model.hpp"
#include "workload/prompts.hpp"

#include <span>

namespace armdyno {

// Plain text as the start of a document: with BOS if the model wants one, and never empty.
Tokens text_tokens(const llama_model& model, std::string_view text);

// The prompt in the model's chat template, up to where the reply starts. Without a template that llama.cpp knows,
// ChatML if the vocabulary has its markers, else a plain transcript.
class ChatTemplate {
public:
  explicit ChatTemplate(const llama_model& model) : m_model(model) {}

  Tokens tokens(const Request& prompt) const;

private:
  const llama_model& m_model;
};

// Without control tokens.
std::string token_text(const llama_model& model, std::span<const llama_token> tokens);

} // namespace armdyno
