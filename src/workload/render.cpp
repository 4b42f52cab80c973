#include "workload/render.hpp"

#include <optional>

namespace armdyno {
namespace {

Tokens tokenize(const llama_vocab* vocab, std::string_view text, bool parse_special) {
  Tokens tokens(text.size() + 8);
  const auto run = [&] {
    return llama_tokenize(vocab, text.data(), static_cast<int>(text.size()), tokens.data(),
                          static_cast<int>(tokens.size()), false, parse_special);
  };
  int count = run();
  if (count < 0) {
    tokens.resize(-count);
    count = run();
  }
  tokens.resize(count);
  return tokens;
}

Tokens as_document(const llama_vocab* vocab, Tokens tokens) {
  const llama_token bos = llama_vocab_bos(vocab);
  if (llama_vocab_get_add_bos(vocab) && bos != LLAMA_TOKEN_NULL && (tokens.empty() || tokens.front() != bos)) {
    tokens.insert(tokens.begin(), bos);
  }
  if (tokens.empty()) {
    tokens.push_back(std::max(llama_vocab_eos(vocab), 0));
  }
  return tokens;
}

std::optional<std::string> apply_template(const char* chat_template, const Request& prompt) {
  std::vector<llama_chat_message> messages;
  messages.reserve(prompt.size());
  for (const auto& message : prompt) {
    messages.push_back({message.role.c_str(), message.content.c_str()});
  }
  const int size = llama_chat_apply_template(chat_template, messages.data(), messages.size(), true, nullptr, 0);
  if (size < 0) {
    return std::nullopt;
  }
  std::string text(size, '\0');
  llama_chat_apply_template(chat_template, messages.data(), messages.size(), true, text.data(), size);
  return text;
}

std::string transcript(const Request& prompt) {
  std::string text;
  for (const auto& [role, content] : prompt) {
    text += (role == "system" ? "" : role == "assistant" ? "Assistant: " : "User: ") + content + "\n\n";
  }
  return text + "Assistant:";
}

} // namespace

Tokens text_tokens(const llama_model& model, std::string_view text) {
  const auto* vocab = llama_model_get_vocab(&model);
  return as_document(vocab, tokenize(vocab, text, false));
}

Tokens ChatTemplate::tokens(const Request& prompt) const {
  const llama_model& model = m_model;
  const auto* vocab = llama_model_get_vocab(&model);
  const char* own_template = llama_model_chat_template(&model, nullptr);
  auto text = own_template != nullptr ? apply_template(own_template, prompt) : std::nullopt;
  if (!text && own_template != nullptr && tokenize(vocab, "<|im_start|>", true).size() == 1) {
    text = apply_template("chatml", prompt);
  }
  return as_document(vocab, tokenize(vocab, text ? *text : transcript(prompt), true));
}

std::string token_text(const llama_model& model, std::span<const llama_token> tokens) {
  const auto run = [&](std::string& text) {
    return llama_detokenize(llama_model_get_vocab(&model), tokens.data(), static_cast<int>(tokens.size()), text.data(),
                            static_cast<int>(text.size()), false, false);
  };
  std::string text;
  text.resize(std::abs(run(text)));
  text.resize(std::max(run(text), 0));
  return text;
}

} // namespace armdyno
