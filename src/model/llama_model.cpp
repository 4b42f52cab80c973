#include "model/llama_model.hpp"

#include "util/error.hpp"
#include "util/interrupt.hpp"
#include "util/parallel.hpp"
#include "util/paths.hpp"
#include "util/text.hpp"

#include <mutex>
#include <utility>

namespace armdyno {
namespace {

std::mutex log_mutex;
std::string logged_errors;

void keep_errors(ggml_log_level level, const char* text, void* /*user*/) {
  if (level == GGML_LOG_LEVEL_ERROR) {
    const std::scoped_lock lock(log_mutex);
    logged_errors += text;
  }
}

} // namespace

void capture_llama_log() {
  static std::once_flag once;
  std::call_once(once, [] { llama_log_set(keep_errors, nullptr); });
}

void init_llama() {
  static std::once_flag once;
  std::call_once(once, [] {
    capture_llama_log();
    ggml_backend_load_all_from_path(engine_dir().c_str());
    if (ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU) == nullptr) {
      throw SystemError("no CPU backend of llama.cpp is in " + engine_dir().string(),
                        "Install or build armdyno again.");
    }
    llama_backend_init();
  });
}

std::string take_llama_errors() {
  const std::scoped_lock lock(log_mutex);
  return replace_all(std::string(trim(std::exchange(logged_errors, {}))), "\n", "; ");
}

llama_model_ptr load_model(const std::filesystem::path& gguf, llama_model_params params) {
  init_llama();
  params.progress_callback = [](float /*share*/, void* /*user*/) { return !interrupt_requested(); };
  llama_model_ptr model(llama_model_load_from_file(gguf.c_str(), params));
  check_interrupt();
  if (!model) {
    throw InputError(fmt::format("llama.cpp cannot load {}: {}", gguf.string(), take_llama_errors()),
                     "Check that it is a whole GGUF of a language model that llama.cpp supports.");
  }
  return model;
}

llama_context_ptr make_context(llama_model& model, llama_context_params params) {
  params.n_threads = params.n_threads_batch = unshared_threads();
  llama_context_ptr context(llama_init_from_model(&model, params));
  if (!context) {
    throw SystemError("llama.cpp cannot create a context: " + take_llama_errors(),
                      "Close other programs or use a smaller model.");
  }
  return context;
}

void share_cores(llama_context& context) {
  const int threads = unshared_threads();
  llama_set_n_threads(&context, threads, threads);
}

} // namespace armdyno
