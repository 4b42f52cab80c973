#include "session.hpp"

#include "system_counters.hpp"

#include <cstdio>
#include <malloc.h>
#include <mutex>
#include <utility>

namespace armdyno::runner {
namespace {

std::mutex log_mutex;
std::vector<std::string> kernel_lines;
std::string first_error;

void on_log(ggml_log_level level, const char* text, void* /*user*/) {
  const std::string_view whole = text;
  const auto line = whole.substr(0, whole.find_last_not_of('\n') + 1);
  const std::scoped_lock lock(log_mutex);
  if (level == GGML_LOG_LEVEL_ERROR && first_error.empty()) {
    first_error = line;
  }
  if (line.starts_with("kleidiai: primary") || line.find("model buffer size") != std::string_view::npos) {
    kernel_lines.emplace_back(line);
  }
}

[[noreturn]] void fail(const std::string& what) {
  const std::scoped_lock lock(log_mutex);
  throw std::runtime_error(what + (first_error.empty() ? "" : ": ") + std::exchange(first_error, {}));
}

llama_context_params context_params(const Settings& settings) {
  auto params = llama_context_default_params();
  params.n_ctx = settings.ctx;
  params.n_ubatch = settings.ubatch;
  params.flash_attn_type = settings.flash_attention ? LLAMA_FLASH_ATTN_TYPE_ENABLED : LLAMA_FLASH_ATTN_TYPE_DISABLED;
  params.type_k = params.type_v = ggml_type_of(settings.kv_type);
  params.swa_full = false; // as llama.cpp's own programs set it
  return params;
}

} // namespace

void capture_log() {
  llama_log_set(on_log, nullptr);
}

Session::Session(const LoadModel& load) {
  auto params = llama_model_default_params();
  params.load_mode = load.settings.mmap ? LLAMA_LOAD_MODE_MMAP : LLAMA_LOAD_MODE_NONE;
  params.use_extra_bufts = load.settings.repack;
  const double start = now_ms();
  m_model.reset(llama_model_load_from_file(load.path.c_str(), params));
  if (!m_model) {
    fail("cannot be loaded");
  }
  m_load_report = {now_ms() - start, kernel_lines};
  m_load_peak_bytes = peak_resident_bytes();
}

uint64_t Session::peak_memory_bytes() const {
  // The kernel's own peak would remember the contexts of earlier settings.
  return std::max(m_load_peak_bytes, resident_bytes());
}

void Session::apply(const Settings& settings) {
  const Settings last = std::exchange(m_settings, settings);
  if (!m_context || only(settings, Invalidates::context) != only(last, Invalidates::context)) {
    m_context.reset();
#ifdef __GLIBC__
    malloc_trim(0);
#endif
    auto params = context_params(settings);
    params.cb_eval_user_data = this;
    params.cb_eval = [](ggml_tensor* node, bool /*asking*/, void* session) {
      if (const auto& observer = static_cast<Session*>(session)->on_node) {
        observer(node);
      }
      return false;
    };
    m_context.reset(llama_init_from_model(m_model.get(), params));
    if (!m_context) {
      fail("llama.cpp refuses these settings");
    }
  } else if (only(settings, Invalidates::threads) == only(last, Invalidates::threads)) {
    return;
  }
  const Placement decode{settings.threads, settings.cpus};
  const Placement prefill{settings.batch_threads, settings.batch_cpus};
  // The backend pauses its last pool when it is handed another, so the old ones must outlive one evaluation.
  const ThreadPool old_decode = std::exchange(m_decode_pool, make_thread_pool(decode));
  const ThreadPool old_prefill = std::exchange(m_prefill_pool, prefill == decode ? nullptr : make_thread_pool(prefill));
  llama_set_n_threads(context(), decode.threads, prefill.threads);
  llama_attach_threadpool(context(), m_decode_pool.get(), m_prefill_pool.get());
  forget();
  evaluate(1);
}

ScoreAnswer Session::score(const ScoreTokens& question) {
  apply(question.settings);
  return (m_predictor ? *m_predictor : m_predictor.emplace(context())).score(question.query);
}

void Session::forget() {
  m_predictor.reset();
  llama_memory_clear(llama_get_memory(context()), false);
}

void Session::evaluate(int count) {
  const int vocabulary = llama_vocab_n_tokens(llama_model_get_vocab(m_model.get()));
  while (count > 0) {
    std::vector<llama_token> tokens(std::min<int>(count, llama_n_batch(context())));
    for (auto& token : tokens) {
      token = static_cast<llama_token>(m_random() % vocabulary);
    }
    try {
      decode_next(context(), tokens);
    } catch (const std::runtime_error&) {
      fail("evaluation failed");
    }
    count -= static_cast<int>(tokens.size());
  }
  llama_synchronize(context());
}

void Session::deepen_to(int depth) {
  // Attention costs the same whatever the cache holds. Graphs are reused, so skipped nodes are restored.
  std::vector<ggml_tensor*> skipped;
  on_node = [&](ggml_tensor* node) {
    if ((node->flags & GGML_TENSOR_FLAG_COMPUTE) != 0) {
      node->flags &= ~GGML_TENSOR_FLAG_COMPUTE;
      skipped.push_back(node);
    }
  };
  const auto held = [&] { return llama_memory_seq_pos_max(llama_get_memory(context()), 0) + 1; };
  try {
    while (held() < depth) {
      evaluate(std::min<int>(depth - held(), llama_n_ubatch(context())));
      for (ggml_tensor* node : std::exchange(skipped, {})) {
        node->flags |= GGML_TENSOR_FLAG_COMPUTE;
      }
    }
  } catch (...) {
    on_node = nullptr;
    m_context.reset();
    throw;
  }
  on_node = nullptr;
}

} // namespace armdyno::runner
