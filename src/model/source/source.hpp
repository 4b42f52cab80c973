#pragma once

#include <filesystem>
#include <string>

namespace armdyno {

// A model as one GGUF file on this machine.
struct SourceModel {
  std::string name;   // such as "SmolLM2-135M-Instruct"
  std::string origin; // what the user gave, with the commit for a hub model
  std::filesystem::path gguf;
  std::string key;        // hex that changes whenever the file's content would, to key caches with
  bool quantized = false; // the user gave a quantized GGUF, so there is no original to compare with
};

// `spec` is a hub id (org/name[@revision]), a hub URL, a Hugging Face folder or a GGUF. Downloads, converts to F16
// and joins split files as needed, through the cache. With nothing to redo it takes a fraction of a second.
SourceModel prepare_model(const std::string& spec);

// The same F16 file, written straight to `output` instead of the cache; `key` is left empty. A quantized GGUF
// is an InputError.
SourceModel convert_model(const std::string& spec, const std::filesystem::path& output);

// Throws InputError if the user gave a quantized file.
void require_original(const SourceModel& model);

} // namespace armdyno
