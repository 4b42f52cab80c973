#pragma once

#include "model/llama_model.hpp"
#include "workload/request.hpp"

#include <memory>
#include <span>

struct common_chat_templates;

namespace armdyno {

// Enough of a model for everything here, without its weights.
llama_model_ptr load_vocabulary(const std::filesystem::path& gguf);

// Plain text as the start of a document: with BOS only if the model wants one, and never empty.
Tokens text_tokens(const llama_model& model, std::string_view text);

// Without control tokens.
std::string token_text(const llama_model& model, std::span<const llama_token> tokens);

// How many tokens both start with.
size_t common_prefix(std::span<const llama_token> a, std::span<const llama_token> b);

// Why llama-server would refuse this request whatever its model, by llama.cpp's own parser.
std::optional<std::string> server_refusal(const Request& request);

// The model's Jinja template, or ChatML if it has none, as llama-server applies it by default. Some templates print
// today's date. Making one is slow, and using it is safe from any thread. Throws InputError where the server would
// fail.
class ChatTemplate {
public:
  explicit ChatTemplate(const llama_model& model);

  // The prompt, up to where the reply starts.
  std::string text(const Request& request) const;
  Tokens tokens(const Request& request) const;

private:
  const llama_vocab* m_vocab;
  std::shared_ptr<common_chat_templates> m_templates;
  bool m_thinks = false;
};

} // namespace armdyno
