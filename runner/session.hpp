#pragma once

#include "clock.hpp"
#include "protocol/messages.hpp"
#include "thread_pool.hpp"

#include <llama-cpp.h>

#include <functional>
#include <random>

namespace armdyno::runner {

// One loaded model, with a context and thread pools that follow each request's settings. Failures throw
// std::runtime_error with llama.cpp's reason.
class Session {
public:
  explicit Session(const LoadModel& load);

  const LoadModel::Reply& load_report() const { return m_load_report; }
  // Rebuilds only what differs from the last settings.
  void apply(const Settings& settings);
  llama_context* context() { return m_context.get(); }
  ggml_threadpool* decode_pool() { return m_decode_pool.get(); }
  uint64_t peak_memory_bytes() const;

  ScoreAnswer score(const ScoreTokens& question);

  void forget();
  // Evaluates this many random tokens after those in the cache.
  void evaluate(int count);
  // Makes the cache hold at least this many tokens, without computing the new ones.
  void deepen_to(int depth);

  // Sees each node of a graph before it runs.
  std::function<void(ggml_tensor*)> on_node;

private:
  llama_model_ptr m_model;
  LoadModel::Reply m_load_report;
  uint64_t m_load_peak_bytes = 0;
  ThreadPool m_decode_pool, m_prefill_pool;
  Settings m_settings;
  llama_context_ptr m_context;
  std::optional<Predictor> m_predictor; // while it alone has used the context
  std::minstd_rand m_random;
};

// Sends llama.cpp's log to the session rather than the terminal.
void capture_log();

} // namespace armdyno::runner
