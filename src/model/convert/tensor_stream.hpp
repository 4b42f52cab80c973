#pragma once

#include "model/gguf/writer.hpp"

namespace armdyno {

// A tensor in a file, and what to make of it.
struct TensorTransfer {
  std::string name;
  std::vector<int64_t> shape; // starts with the row length
  fs::path file;
  uint64_t offset = 0;
  ggml_type from = GGML_TYPE_F32;
  ggml_type to = GGML_TYPE_F32; // F32, F16, BF16 or the same as `from`
  // If not 0, each run of this many rows has its two halves interleaved. A vector's rows are its values.
  int interleaved_rows = 0;
  float added = 0; // to each value of an F32 result
};

// Leaves out an output head that is the embedding over again: without one, llama.cpp uses the embedding.
void drop_repeated_head(std::vector<TensorTransfer>& tensors);

// Declares the tensors, after any that the writer already has, and streams them through small buffers on all
// threads. An infinity or NaN in a result is an InputError.
void stream_tensors(const std::vector<TensorTransfer>& tensors, GgufWriter& writer, const std::string& progress_label);

} // namespace armdyno
