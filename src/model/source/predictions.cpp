#include "model/source/predictions.hpp"

#include "model/llama_model.hpp"
#include "protocol/log_probs.hpp"
#include "util/error.hpp"

#include <algorithm>
#include <cmath>
#include <span>

namespace armdyno {
namespace {

// Activations peak at a text's first token and at its first delimiters.
constexpr std::string_view k_sentence = "The train left at 9, as usual.\n\nWhy?";
constexpr int k_max_tokens = 64; // more than its bytes

// ggml asks whether we want a node, and calls again once it has computed it.
bool watch_activations(ggml_tensor* node, bool is_asking, void* passed_f16) {
  if (is_asking) {
    return (node->op == GGML_OP_MUL_MAT || node->op == GGML_OP_MUL_MAT_ID) &&
           std::string_view(node->src[0]->name).ends_with(".weight") && node->src[1]->type == GGML_TYPE_F32 &&
           ggml_is_contiguous(node->src[1]);
  }
  constexpr float largest_f16 = 65504;
  const std::span input(static_cast<const float*>(node->src[1]->data), ggml_nelements(node->src[1]));
  *static_cast<bool*>(passed_f16) |=
      std::ranges::any_of(input, [](float value) { return std::abs(value) > largest_f16; });
  return true;
}

} // namespace

Predictions try_predictions(const std::filesystem::path& gguf) {
  llama_model_params model_params = llama_model_default_params();
  model_params.use_extra_bufts = false; // repacking would take longer than the run
  const llama_model_ptr model = load_model(gguf, model_params);
  llama_context_params params = llama_context_default_params();
  params.n_ctx = params.n_batch = params.n_ubatch = k_max_tokens;
  bool passed_f16 = false;
  params.cb_eval = watch_activations;
  params.cb_eval_user_data = &passed_f16;
  const llama_context_ptr context = make_context(*model, params);
  const llama_vocab* vocabulary = llama_model_get_vocab(model.get());
  if (llama_get_memory(context.get()) == nullptr || llama_model_has_encoder(model.get()) ||
      llama_vocab_type(vocabulary) == LLAMA_VOCAB_TYPE_NONE) {
    throw InputError(gguf.string() + " is not a decoder that generates text", "Give a chat or completion model.");
  }

  Tokens tokens(k_max_tokens);
  const int count = std::min(
      llama_tokenize(vocabulary, k_sentence.data(), k_sentence.size(), tokens.data(), k_max_tokens, true, false),
      llama_model_n_ctx_train(model.get()));
  TokenBatch batch;
  for (llama_pos position = 0; position < count; ++position) {
    batch.add(tokens[position], position, 0, Output::logits);
  }
  try {
    batch.decode(context.get());
  } catch (const std::runtime_error&) {
    throw InputError(fmt::format("llama.cpp cannot run {}: {}", gguf.string(), take_llama_errors()),
                     "Choose a model that llama.cpp supports.");
  }
  const std::span logits(llama_get_logits(context.get()), size_t{1} * count * llama_vocab_n_tokens(vocabulary));
  if (!std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); })) {
    return Predictions::not_finite;
  }
  return passed_f16 ? Predictions::finite_but_activations_pass_f16 : Predictions::finite;
}

} // namespace armdyno
