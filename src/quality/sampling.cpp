#include "quality/sampling.hpp"

#include "protocol/log_probs.hpp"
#include "util/error.hpp"
#include "util/parallel.hpp"
#include "util/progress.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <random>

namespace armdyno {
namespace {

constexpr size_t k_max_sequences = 36; // matrix products gain little from wider batches
constexpr size_t k_short_passage = 512;
constexpr size_t k_max_cached_tokens = k_max_sequences * k_short_passage; // so long passages go fewer at a time
// A group has batches of its own, so its starts must share this much, and save this much between them.
constexpr size_t k_least_shared_tokens = 64;
constexpr size_t k_least_saved_tokens = 256;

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

// Passages that are sampled together.
struct Group {
  std::vector<size_t> members;
  size_t shared = 0; // how many tokens they all start with, which are computed once
};

std::vector<Group> grouped(const std::vector<Passage>& passages, int max_new_tokens) {
  std::map<Tokens, Group> by_opening;
  for (size_t index = 0; index < passages.size(); ++index) {
    // The last token of a start is its passage's own, as it gives the first logits.
    const auto start = std::span(passages[index].tokens).first(passages[index].tokens.size() - 1);
    const auto opening = start.first(std::min(start.size(), k_least_shared_tokens));
    Group& group =
        by_opening.try_emplace({opening.begin(), opening.end()}, Group{.shared = start.size()}).first->second;
    group.members.push_back(index);
    group.shared = std::min(group.shared, common_prefix(start, passages[group.members.front()].tokens));
  }
  std::vector<Group> groups(2); // the short and the long of those that share nothing
  for (auto& [opening, group] : by_opening) {
    if (group.shared >= k_least_shared_tokens && group.shared * (group.members.size() - 1) >= k_least_saved_tokens) {
      groups.push_back(std::move(group));
      continue;
    }
    for (const size_t index : group.members) {
      groups[passages[index].tokens.size() + max_new_tokens > k_short_passage ? 1 : 0].members.push_back(index);
    }
  }
  std::erase_if(groups, [](const Group& group) { return group.members.empty(); });
  return groups;
}

// Slot n is llama.cpp's sequence n. Slots stay without gaps, or llama.cpp would split the batch at each one. The
// shared tokens are a sequence after those, which never grows: a recurrent state can be copied but not rewound.
class Sampler {
public:
  Sampler(llama_model& model, const SamplingOptions& options, std::span<const llama_token> shared, size_t slots,
          int limit, Progress& progress)
      : m_options(options), m_vocab(llama_model_get_vocab(&model)), m_limit(limit), m_shared(std::ssize(shared)),
        m_shared_sequence(static_cast<llama_seq_id>(slots)), m_progress(progress) {
    auto params = llama_context_default_params();
    params.kv_unified = m_shared > 0; // sequences can share cells only in one cache, which is otherwise slower
    params.n_seq_max = params.n_outputs_max = slots + (params.kv_unified ? 1 : 0);
    params.n_ctx = m_shared + slots * GGML_PAD(limit - m_shared, params.kv_unified ? 1 : 256);
    params.n_batch = params.n_ubatch = k_short_passage;
    m_context = make_context(model, params);
    prefill(shared, 0, m_shared_sequence);
    for (llama_token token = 0; token < llama_vocab_n_tokens(m_vocab); ++token) {
      if (llama_vocab_is_eog(m_vocab, token)) {
        m_stop_tokens.push_back(token);
      }
    }
  }

  size_t active() const { return m_slots.size(); }

  void start(Passage& passage, uint32_t index) {
    std::seed_seq seed{m_options.seed, index};
    const auto sequence = static_cast<llama_seq_id>(m_slots.size());
    if (m_shared > 0) {
      llama_memory_seq_cp(llama_get_memory(m_context.get()), m_shared_sequence, sequence, -1, -1);
    }
    prefill(std::span(passage.tokens).first(passage.first_generated - 1), m_shared, sequence);
    m_slots.push_back({&passage, std::mt19937(seed)});
  }

  // Adds a token to each active passage.
  void step() {
    check_interrupt();
    TokenBatch batch;
    for (size_t slot = 0; slot < m_slots.size(); ++slot) {
      const Tokens& tokens = m_slots[slot].passage->tokens;
      batch.add(tokens.back(), static_cast<llama_pos>(tokens.size() - 1), static_cast<llama_seq_id>(slot),
                Output::logits);
    }
    share_cores(*m_context);
    batch.decode(m_context.get());
    std::vector<float*> logits(m_slots.size());
    for (size_t slot = 0; slot < m_slots.size(); ++slot) {
      logits[slot] = llama_get_logits_ith(m_context.get(), static_cast<int>(slot));
    }
    parallel_for(m_slots.size(), [&](size_t slot) { extend(m_slots[slot], logits[slot]); });
    const auto stepped = static_cast<double>(m_slots.size());
    m_progress.advance(stepped + retire_finished());
  }

private:
  struct Slot {
    Passage* passage;
    std::mt19937 random;

    int generated() const { return static_cast<int>(passage->tokens.size()) - passage->first_generated; }
  };

  void prefill(std::span<const llama_token> tokens, int first, llama_seq_id sequence) {
    for (int position = first; position < std::ssize(tokens);) {
      check_interrupt();
      const int end = std::min<int>(std::ssize(tokens), position + llama_n_batch(m_context.get()));
      TokenBatch batch;
      const int size = end - position;
      for (; position < end; ++position) {
        batch.add(tokens[position], position, sequence, Output::none);
      }
      share_cores(*m_context);
      batch.decode(m_context.get());
      m_progress.advance(size);
    }
  }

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
          std::ssize(slot.passage->tokens) < std::min(m_limit, m_options.max_tokens)) {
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
  int m_shared;
  llama_seq_id m_shared_sequence;
  Progress& m_progress;
  llama_context_ptr m_context;
  Tokens m_stop_tokens;
  std::vector<Slot> m_slots;
};

void sample_group(llama_model& model, const SamplingOptions& options, const Group& group, int trained,
                  std::vector<Passage>& passages, Progress& progress) {
  int longest = 0;
  for (const size_t index : group.members) {
    longest = std::max(longest, passages[index].first_generated);
  }
  const int limit = std::min(trained, longest + options.max_new_tokens);
  const size_t slots = std::clamp<size_t>(k_max_cached_tokens / (limit - group.shared), 1,
                                          std::min(group.members.size(), k_max_sequences));
  Sampler sampler(model, options, std::span(passages[group.members[0]].tokens).first(group.shared), slots, limit,
                  progress);
  for (auto next = group.members.begin(); next != group.members.end() || sampler.active() > 0;) {
    for (; next != group.members.end() && sampler.active() < slots; ++next) {
      sampler.start(passages[*next], *next);
    }
    sampler.step();
  }
}

} // namespace

std::vector<Passage> sample_passages(llama_model& model, const std::vector<Tokens>& starts,
                                     const SamplingOptions& options) {
  const int trained = std::max(2, llama_model_n_ctx_train(&model));
  std::vector<Passage> passages;
  double tokens_in_all = 0;
  for (const Tokens& start : starts) {
    const int room = std::clamp(options.max_new_tokens, 1, trained / 2);
    Tokens tokens = std::ssize(start) < trained ? start : shortened(start, trained - room);
    const auto size = static_cast<int>(tokens.size());
    tokens_in_all += size - 1 + options.max_new_tokens;
    passages.push_back({std::move(tokens), size});
  }
  if (options.max_new_tokens <= 0) {
    return passages;
  }

  const auto groups = grouped(passages, options.max_new_tokens);
  for (const Group& group : groups) {
    tokens_in_all -= static_cast<double>(group.shared * (group.members.size() - 1));
  }
  Progress progress(options.label, tokens_in_all);
  for (const Group& group : groups) {
    sample_group(model, options, group, trained, passages, progress);
  }
  return passages;
}

} // namespace armdyno
