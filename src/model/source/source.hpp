#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace armdyno {

// A model as one GGUF file on this machine.
struct SourceModel {
  std::string name;   // such as "SmolLM2-135M-Instruct"
  std::string origin; // what the user gave, with the commit for a hub model
  std::filesystem::path gguf;
  std::string key;                           // the SHA-256 of that file
  bool quantized = false;                    // the user gave a quantized GGUF, so there is no original to compare with
  std::string type;                          // "BF16", "F16", "F32", or a quantized file's, such as "Q4_K_M"
  int trained_context = 0;                   // 0 if the file does not say
  std::vector<std::filesystem::path> inputs; // the user's or the hub's files: weights, tokenizer and settings
};

// `spec` is a hub id (org/name[@revision]), a hub URL, a Hugging Face folder or a GGUF. Downloads, converts and joins
// split files as needed, through the cache. The weights keep their type. With nothing to redo it takes a fraction
// of a second.
SourceModel prepare_model(const std::string& spec);
// The same for a command that will write `output`. If that is one of the model's files, the InputError comes
// before the weights are fetched.
SourceModel prepare_model_for(const std::filesystem::path& output, const std::string& spec);

enum class Precision { as_stored, f16, bf16 };

// Writes the GGUF straight to `output` instead of the cache; `key` is left empty. A quantized GGUF is an InputError,
// and so is an F16 result that does not work or that overflows F16, in the senses below.
SourceModel convert_model(const std::string& spec, const std::filesystem::path& output, Precision precision);

// Throws InputError unless llama.cpp loads the model and its predictions for one sentence are finite. It takes
// seconds the first time, and is remembered.
void require_working(const SourceModel& model);
// Whether, in that sentence, the input of a matrix passes F16's range, as in Granite. The pinned llama.cpp copes, but
// earlier ones round that input to the type of F16 weights and predict NaN.
bool overflows_f16(const SourceModel& model);

// Throws InputError if the user gave a quantized file.
void require_original(const SourceModel& model);

} // namespace armdyno
