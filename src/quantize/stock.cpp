#include "quantize/stock.hpp"

#include "cache/cache.hpp"
#include "model/llama_model.hpp"
#include "quantize/replay/tensors.hpp"
#include "quantize/sources.hpp"
#include "util/error.hpp"
#include "util/file.hpp"
#include "util/parallel.hpp"
#include "util/progress.hpp"
#include "util/text.hpp"

#include <../src/llama-ext.h> // exported by libllama, though not among its public headers
#include <ggml-cpp.h>

#include <algorithm>
#include <mutex>

namespace armdyno {
namespace {

// The names of llama-quantize that need no imatrix.
constexpr std::pair<std::string_view, llama_ftype> k_file_types[] = {
    {"Q2_K", LLAMA_FTYPE_MOSTLY_Q2_K},     {"Q3_K_S", LLAMA_FTYPE_MOSTLY_Q3_K_S}, {"Q3_K_M", LLAMA_FTYPE_MOSTLY_Q3_K_M},
    {"Q3_K_L", LLAMA_FTYPE_MOSTLY_Q3_K_L}, {"Q3_K", LLAMA_FTYPE_MOSTLY_Q3_K_M},   {"IQ4_XS", LLAMA_FTYPE_MOSTLY_IQ4_XS},
    {"IQ4_NL", LLAMA_FTYPE_MOSTLY_IQ4_NL}, {"Q4_0", LLAMA_FTYPE_MOSTLY_Q4_0},     {"Q4_1", LLAMA_FTYPE_MOSTLY_Q4_1},
    {"Q4_K_S", LLAMA_FTYPE_MOSTLY_Q4_K_S}, {"Q4_K_M", LLAMA_FTYPE_MOSTLY_Q4_K_M}, {"Q4_K", LLAMA_FTYPE_MOSTLY_Q4_K_M},
    {"Q5_0", LLAMA_FTYPE_MOSTLY_Q5_0},     {"Q5_1", LLAMA_FTYPE_MOSTLY_Q5_1},     {"Q5_K_S", LLAMA_FTYPE_MOSTLY_Q5_K_S},
    {"Q5_K_M", LLAMA_FTYPE_MOSTLY_Q5_K_M}, {"Q5_K", LLAMA_FTYPE_MOSTLY_Q5_K_M},   {"Q6_K", LLAMA_FTYPE_MOSTLY_Q6_K},
    {"Q8_0", LLAMA_FTYPE_MOSTLY_Q8_0},     {"F16", LLAMA_FTYPE_MOSTLY_F16},       {"BF16", LLAMA_FTYPE_MOSTLY_BF16},
};

llama_model_quantize_params quantize_params(std::string_view type) {
  auto params = llama_model_quantize_default_params();
  params.ftype = stock_file_type(type);
  params.nthread = host_threads();
  params.max_buf_size = 256U << 20U;
  return params;
}

// libllama's quantizer takes no callback, but it logs "[  1/272] ..." before each tensor, from the calling thread.
// An exception from the hook makes it return a failure.
class ScopedTensorHook {
public:
  explicit ScopedTensorHook(std::function<void()> hook) {
    static std::once_flag once;
    std::call_once(once, [] {
      static ggml_log_callback next = nullptr;
      void* user = nullptr;
      llama_log_get(&next, &user);
      llama_log_set(
          [](ggml_log_level level, const char* text, void* data) {
            next(level, text, data);
            if (text[0] == '[' && current()) {
              current()();
            }
          },
          user);
    });
    current() = std::move(hook);
  }
  ~ScopedTensorHook() { current() = nullptr; }

private:
  static std::function<void()>& current() {
    thread_local std::function<void()> hook;
    return hook;
  }
};

ggml_context_ptr tensor_headers(const fs::path& gguf) {
  ggml_context* context = nullptr;
  if (!gguf_context_ptr(gguf_init_from_file(gguf.c_str(), {.no_alloc = true, .ctx = &context}))) {
    throw InputError(fmt::format("cannot read {}: {}", gguf.string(), take_llama_errors()),
                     "Download or copy the file again.");
  }
  return ggml_context_ptr(context);
}

// In the order that llama-quantize visits them, on which its choice of types depends.
std::vector<ggml_tensor*> ordered_tensors(const ggml_context_ptr& headers) {
  std::vector<ggml_tensor*> tensors;
  for (auto* tensor = ggml_get_first_tensor(headers.get()); tensor != nullptr;
       tensor = ggml_get_next_tensor(headers.get(), tensor)) {
    tensors.push_back(tensor);
  }
  std::ranges::sort(tensors, {}, [](const ggml_tensor* tensor) {
    return std::pair(layer_of(tensor->name).value_or(-1), std::string_view(tensor->name));
  });
  return tensors;
}

llama_model_ptr load_weightless(const fs::path& gguf) {
  auto params = llama_model_default_params();
  params.no_alloc = true;
  params.load_mode = LLAMA_LOAD_MODE_NONE;
  params.use_extra_bufts = false;
  return load_model(gguf, params);
}

void run_llama_quantize(const SourceModel& model, std::string_view type, const Imatrix& imatrix, const fs::path& path) {
  auto params = quantize_params(type);
  std::vector<llama_model_imatrix_data> entries;
  for (const auto& [name, energies] : imatrix) {
    entries.push_back({name.c_str(), energies.data(), energies.size()});
  }
  entries.emplace_back(); // ends the list
  params.imatrix = imatrix.empty() ? nullptr : entries.data();
  init_llama();
  const auto headers = tensor_headers(model.gguf);
  const auto tensors = ordered_tensors(headers);
  Progress progress(fmt::format("Making stock {}", type), static_cast<double>(fs::file_size(model.gguf)));
  size_t started = 0;
  const ScopedTensorHook hook([&] {
    check_interrupt();
    if (started > 0 && started <= tensors.size()) {
      progress.advance(static_cast<double>(ggml_nbytes(tensors[started - 1])));
    }
    ++started;
  });
  const bool failed = llama_model_quantize(model.gguf.c_str(), path.c_str(), &params) != 0;
  check_interrupt();
  if (failed) {
    throw SystemError(fmt::format("llama.cpp cannot quantize {} to {}: {}", model.name, type, take_llama_errors()),
                      fmt::format("Check the model, and that {} has room.", path.parent_path().string()));
  }
}

} // namespace

std::vector<std::string> stock_types() {
  std::vector<std::string> names;
  for (const auto& [name, file_type] : k_file_types) {
    names.emplace_back(name);
  }
  return names;
}

llama_ftype stock_file_type(std::string_view type) {
  for (const auto& [name, file_type] : k_file_types) {
    if (lowercase(name) == lowercase(type)) {
      return file_type;
    }
  }
  throw InputError(fmt::format("\"{}\" is not a type that armdyno makes", type),
                   fmt::format("Use one of {}.", join(stock_types(), ", ")));
}

fs::path stock_file(const SourceModel& model, std::string_view type, const ImatrixSource& imatrix) {
  if (lowercase(type) == lowercase(model.type)) {
    return model.gguf;
  }
  const CacheKey key("stock", assets::k_stock_sources, {model.key, lowercase(type), imatrix.key});
  require_original(model);
  const auto make = [&](const fs::path& path) {
    run_llama_quantize(model, type, imatrix.measure(), path);
    return Json();
  };
  return cached_file(key, lowercase(type) + ".gguf", make).path;
}

Recipe stock_recipe(const SourceModel& model, std::string_view type) {
  const auto params = quantize_params(type);
  const auto weightless = load_weightless(model.gguf);
  const std::unique_ptr<quantize_state_impl, void (*)(quantize_state_impl*)> state(
      llama_quant_init(weightless.get(), &params), llama_quant_free);

  const auto headers = tensor_headers(model.gguf);
  auto tensors = ordered_tensors(headers);
  std::erase_if(tensors, [&](auto* tensor) { return !llama_quant_tensor_allows_quantization(state.get(), tensor); });
  std::vector<ggml_type> types(tensors.size());
  llama_quant_compute_types(state.get(), params.ftype, tensors.data(), types.data(), tensors.size());

  Recipe recipe;
  for (size_t index = 0; index < tensors.size(); ++index) {
    recipe[tensors[index]->name] = types[index];
  }
  return recipe;
}

bool takes_separate_head(const SourceModel& model) {
  const auto headers = tensor_headers(model.gguf);
  const gguf_context_ptr trial(gguf_init_from_file(model.gguf.c_str(), {.no_alloc = true}));
  ggml_tensor head = *ggml_get_tensor(headers.get(), k_embedding_tensor.c_str());
  gguf_add_tensor(trial.get(), ggml_set_name(&head, k_separate_head_tensor.c_str()));
  // The header alone, and a hole where the weights would be.
  const TemporaryDirectory folder;
  const fs::path path = folder.path() / "trial.gguf";
  gguf_write_to_file(trial.get(), path.c_str(), true);
  fs::resize_file(path, fs::file_size(path) + fs::file_size(model.gguf) + ggml_nbytes(&head));
  try {
    return load_weightless(path) != nullptr;
  } catch (const InputError&) {
    return false;
  }
}

} // namespace armdyno
