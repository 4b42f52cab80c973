#pragma once

#include <filesystem>

namespace armdyno {

// From best to worst.
enum class Predictions { finite, finite_but_activations_pass_f16, not_finite };

// Runs one sentence through the model in llama.cpp. A file that llama.cpp cannot load, or of a model that does not
// generate text, is an InputError.
Predictions try_predictions(const std::filesystem::path& gguf);

} // namespace armdyno
