#include "quality/sampling.hpp"

#include "protocol/log_probs.hpp"
#include "util/error.hpp"
#include "util/parallel.hpp"
#include "util/progress.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <random>

namespace armdyno {
namespace {

// Matrix products gain little from wider batches, and each sequence has a KV cache of its own.
constexpr size_t k_max_sequences = 36;

// Keeps the first few tokens, which attention leans on, and the end, which is what gets continued.
Tokens shortened(Tokens tokens, size_t limit) {
  if (tokens.size() > limit) {
    const auto kept = tokens.begin() + static_cast<ptrdiff_t>(limit / 8);
    tokens.erase(kept, kept + static_cast<ptrdiff_t>(tokens.size() - limit));
  }
  return tokens;
}

llama_token draw(std::span<float> logits, const SamplingOptions& options, std::mt19937& random) {
  if (options.temperature <= 0) {
    return likeliest_token(logits);
  }
  const llama_token best = likeliest_token(logits);
  const double total = exponentiate(logits, logits[best], 1 / options.temperature, options.min_p);
  // The standard's distributions differ between libraries; its engines do not.
  double left = total * std::ldexp(static_cast<double>(random()), -32);
  for (size_t token = 0; token < logits.size(); ++token) {
    left -= logits[token];
    if (left < 0) {
      return static_cast<llama_token>(token);
    }
  }
  return best;
}

// Slot n is llama.cpp's sequence n. Slots stay without gaps, or llama.cpp would split the batch at each one.
class Sampler {
public:
  Sampler(llama_model& model, const SamplingOptions& options, size_t slots, int limit)
      : m_options(options), m_vocab(llama_model_get_vocab(&model)), m_limit(limit) {
    auto params = llama_context_default_params();
    params.n_seq_max = params.n_outputs_max = slots;
    params.n_ctx = slots * GGML_PAD(limit, 256);
    params.n_batch = params.n_ubatch = std::max<size_t>(limit, slots);
    params.kv_unified = false;
    m_context = make_context(model, params);
    for (llama_token token = 0; token < llama_vocab_n_tokens(m_vocab); ++token) {
      if (llama_vocab_is_eog(m_vocab, token)) {
        m_stop_tokens.push_back(token);
      }
    }
  }

  size_t active() const { return m_slots.size(); }

  void start(Passage& passage, uint32_t index) {
    std::seed_seq seed{m_options.seed, index};
    TokenBatch batch;
    for (int position = 0; position + 1 < passage.first_generated; ++position) {
      batch.add(passage.tokens[position], position, static_cast<llama_seq_id>(m_slots.size()), Output::none);
    }
    batch.decode(m_context.get());
    m_slots.push_back({&passage, std::mt19937(seed)});
  }

  // Adds a token to each active passage. Returns the progress made, in tokens of max_new_tokens.
  double step() {
    TokenBatch batch;
    for (size_t slot = 0; slot < m_slots.size(); ++slot) {
      const Tokens& tokens = m_slots[slot].passage->tokens;
      batch.add(tokens.back(), static_cast<llama_pos>(tokens.size() - 1), static_cast<llama_seq_id>(slot),
                Output::logits);
    }
    batch.decode(m_context.get());
    std::vector<float*> logits(m_slots.size());
    for (size_t slot = 0; slot < m_slots.size(); ++slot) {
      logits[slot] = llama_get_logits_ith(m_context.get(), static_cast<int>(slot));
    }
    parallel_for(m_slots.size(), [&](size_t slot) { extend(m_slots[slot], logits[slot]); });
    const auto stepped = static_cast<double>(m_slots.size());
    return stepped + retire_finished();
  }

private:
  struct Slot {
    Passage* passage;
    std::mt19937 random;

    int generated() const { return static_cast<int>(passage->tokens.size()) - passage->first_generated; }
  };

  void extend(Slot& slot, float* logits) const {
    if (slot.generated() < m_options.min_new_tokens) {
      for (const llama_token token : m_stop_tokens) {
        logits[token] = -INFINITY;
      }
    }
    const llama_token token =
        draw({logits, static_cast<size_t>(llama_vocab_n_tokens(m_vocab))}, m_options, slot.random);
    slot.passage->tokens.push_back(token);
    slot.passage->stopped = llama_vocab_is_eog(m_vocab, token);
  }

  // Returns how many tokens the finished passages turned out not to need.
  int retire_finished() {
    auto* memory = llama_get_memory(m_context.get());
    int unneeded = 0;
    for (auto id = static_cast<llama_seq_id>(m_slots.size()) - 1; id >= 0; --id) {
      const Slot& slot = m_slots[id];
      if (!slot.passage->stopped && slot.generated() < m_options.max_new_tokens &&
          std::ssize(slot.passage->tokens) < m_limit) {
        continue;
      }
      unneeded += m_options.max_new_tokens - slot.generated();
      const auto last = static_cast<llama_seq_id>(m_slots.size()) - 1;
      llama_memory_seq_rm(memory, id, -1, -1);
      if (id != last) {
        llama_memory_seq_cp(memory, last, id, -1, -1);
        llama_memory_seq_rm(memory, last, -1, -1);
        m_slots[id] = m_slots[last];
      }
      m_slots.pop_back();
    }
    return unneeded;
  }

  const SamplingOptions& m_options;
  const llama_vocab* m_vocab;
  int m_limit;
  llama_context_ptr m_context;
  Tokens m_stop_tokens;
  std::vector<Slot> m_slots;
};

} // namespace

std::vector<Passage> sample_passages(llama_model& model, const std::vector<Tokens>& starts,
                                     const SamplingOptions& options) {
  const int limit = std::max(2, std::min(options.max_tokens, llama_model_n_ctx_train(&model)));
  std::vector<Passage> passages;
  int longest = 0;
  double tokens_in_all = 0;
  for (const Tokens& start : starts) {
    Tokens tokens = shortened(start, limit - std::min(options.max_new_tokens, limit / 2));
    const auto size = static_cast<int>(tokens.size());
    longest = std::max(longest, size);
    tokens_in_all += size + options.max_new_tokens;
    passages.push_back({std::move(tokens), size});
  }
  if (passages.empty() || options.max_new_tokens <= 0) {
    return passages;
  }

  const size_t slots = std::min(passages.size(), k_max_sequences);
  Sampler sampler(model, options, slots, std::min(limit, longest + options.max_new_tokens));
  Progress progress(options.label, tokens_in_all);
  for (size_t next = 0; next < passages.size() || sampler.active() > 0;) {
    for (; next < passages.size() && sampler.active() < slots; ++next) {
      check_interrupt();
      sampler.start(passages[next], next);
      progress.advance(passages[next].first_generated);
    }
    progress.advance(sampler.step());
  }
  return passages;
}

} // namespace armdyno
