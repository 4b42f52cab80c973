#include "model/convert/stop_tokens.hpp"

#include "util/json.hpp"
#include "util/progress.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <climits>
#include <set>

namespace armdyno {
namespace {

// llama.cpp has no list of stop tokens. It stops at the token of each of these keys, of which the last three
// otherwise matter only to code infilling.
constexpr std::array k_stop_keys{"tokenizer.ggml.eos_token_id",     "tokenizer.ggml.eot_token_id",
                                 "tokenizer.ggml.eom_token_id",     "tokenizer.ggml.fim_pad_token_id",
                                 "tokenizer.ggml.fim_rep_token_id", "tokenizer.ggml.fim_sep_token_id"};
// It stops at these whatever the keys say.
constexpr std::array<std::string_view, 8> k_known_by_text{
    "<|eot_id|>", "<|eom_id|>", "<|im_end|>", "<|endoftext|>", "<|end_of_text|>", "<|end|>", "<end_of_turn>", "<eos>"};

} // namespace

std::vector<int> read_stop_tokens(const JsonSection& config, const JsonSection& generation) {
  std::vector<int> ids;
  for (const JsonSection& file : {generation, config}) {
    const Json* stated = file.find("eos_token_id");
    // A lone id in config.json is often a default that generation_config.json corrects.
    if (stated == nullptr || (!ids.empty() && !stated->is_array())) {
      continue;
    }
    for (const Json& id : *stated) {
      if (id.is_number_unsigned() && id.get<uint64_t>() <= INT_MAX) {
        ids.push_back(id.get<int>());
      }
    }
  }
  return ids;
}

void write_stop_tokens(const std::vector<int>& ids, gguf_context* metadata) {
  std::set<size_t> covered;
  std::vector<const char*> free_keys;
  for (const char* key : k_stop_keys) {
    if (const int64_t found = gguf_find_key(metadata, key); found >= 0) {
      covered.insert(gguf_get_val_u32(metadata, found));
    } else {
      free_keys.push_back(key);
    }
  }
  auto free_key = free_keys.begin();
  const int64_t tokens = gguf_find_key(metadata, "tokenizer.ggml.tokens");
  for (const size_t id : ids) {
    if (tokens < 0 || id >= gguf_get_arr_n(metadata, tokens) || !covered.insert(id).second) {
      continue;
    }
    const std::string text = gguf_get_arr_str(metadata, tokens, id);
    if (std::ranges::contains(k_known_by_text, text)) {
      continue;
    }
    if (free_key != free_keys.end()) {
      gguf_set_val_u32(metadata, *free_key++, id);
    } else {
      note(fmt::format("A GGUF has no room for the stop token {} ({}): give it to llama.cpp as a stop string", text,
                       id));
    }
  }
}

} // namespace armdyno
