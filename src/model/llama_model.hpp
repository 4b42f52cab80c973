#pragma once

#include <llama-cpp.h>

#include <filesystem>
#include <string>
#include <vector>

namespace armdyno {

using Tokens = std::vector<llama_token>;

// Loads the best CPU backend for this machine and keeps llama.cpp's log off the terminal. Safe to repeat.
void init_llama();
// The second of those alone, for code that only reads GGUF headers.
void capture_llama_log();
// The errors that llama.cpp has logged since this was last called.
std::string take_llama_errors();

// These call init_llama(), and throw with llama.cpp's own reason. Contexts get unshared_threads().
llama_model_ptr load_model(const std::filesystem::path& gguf, llama_model_params params = llama_model_default_params());
llama_context_ptr make_context(llama_model& model, llama_context_params params);

// Call between batches: it leaves to other programs the cores that they are using.
void share_cores(llama_context& context);

} // namespace armdyno
