#include "model/convert/tensor_stream.hpp"

#include "model/convert/floats.hpp"
#include "util/error.hpp"
#include "util/parallel.hpp"
#include "util/progress.hpp"

#include <algorithm>
#include <fcntl.h>
#include <numeric>
#include <span>
#include <unistd.h>

namespace armdyno {
namespace {

// A piece and its result stay in a core's own cache between the read and the write.
constexpr int64_t k_piece_values = 1 << 17;

struct Piece {
  size_t tensor;
  int64_t first_value;
  int64_t values;
};

int64_t row_length(const TensorTransfer& tensor) {
  return tensor.shape.size() > 1 ? tensor.shape[0] : 1;
}

int64_t value_count(const TensorTransfer& tensor) {
  return std::reduce(tensor.shape.begin(), tensor.shape.end(), int64_t{1}, std::multiplies());
}

std::vector<Piece> cut_into_pieces(const std::vector<TensorTransfer>& tensors) {
  std::vector<Piece> pieces;
  for (size_t index = 0; index < tensors.size(); ++index) {
    const TensorTransfer& tensor = tensors[index];
    const int64_t total = value_count(tensor);
    const int64_t unit =
        tensor.interleaved_rows > 0 ? tensor.interleaved_rows * row_length(tensor) : ggml_blck_size(tensor.from);
    const int64_t step = std::max<int64_t>(k_piece_values / unit, 1) * unit;
    for (int64_t first = 0; first < total; first += step) {
      pieces.push_back({index, first, std::min(step, total - first)});
    }
  }
  return pieces;
}

void read_at(const fs::path& path, uint64_t offset, std::span<char> buffer) {
  const Fd file = open_file(path, O_RDONLY);
  for (size_t done = 0; done < buffer.size();) {
    const ssize_t count = pread(file.get(), &buffer[done], buffer.size() - done, static_cast<off_t>(offset + done));
    if (count == 0) {
      throw InputError(path.string() + " was cut short while it was being read",
                       "Run it again once the file is whole.");
    }
    if (count < 0 && errno != EINTR) {
      throw_errno("read " + path.string());
    }
    done += std::max<ssize_t>(count, 0);
  }
}

// Hugging Face rotates value i of a head together with i + size/2, and llama.cpp rotates neighbours.
int64_t source_row(int64_t row, int64_t run) {
  const int64_t within = row % run;
  return row - within + within / 2 + (within % 2) * (run / 2);
}

void convert_piece(const TensorTransfer& tensor, int64_t values, const char* source, char* target) {
  const int64_t length = tensor.interleaved_rows > 0 ? row_length(tensor) : values;
  for (int64_t row = 0; row < values / length; ++row) {
    const int64_t from_row = tensor.interleaved_rows > 0 ? source_row(row, tensor.interleaved_rows) : row;
    if (!convert_floats(source + ggml_row_size(tensor.from, from_row * length), tensor.from,
                        target + ggml_row_size(tensor.to, row * length), tensor.to, length)) {
      const bool may_overflow = tensor.to == GGML_TYPE_F16 && tensor.from != GGML_TYPE_F16;
      throw InputError(fmt::format("{}: the tensor {} has a value that is NaN{}", tensor.file.string(), tensor.name,
                                   may_overflow ? ", infinite or too large for F16" : " or infinite"),
                       may_overflow ? "Convert it with --type BF16."
                                    : "Download the file again, or use a checkpoint from before training diverged.");
    }
  }
  if (tensor.added != 0) {
    for (float& value : std::span(reinterpret_cast<float*>(target), values)) {
      value += tensor.added;
    }
  }
}

} // namespace

void drop_repeated_head(std::vector<TensorTransfer>& tensors) {
  const auto head = std::ranges::find(tensors, "output.weight", &TensorTransfer::name);
  const auto embedding = std::ranges::find(tensors, "token_embd.weight", &TensorTransfer::name);
  if (head == tensors.end() || embedding == tensors.end() || head->shape != embedding->shape ||
      head->from != embedding->from) {
    return;
  }
  const size_t bytes = ggml_row_size(head->from, value_count(*head));
  if (MappedFile(head->file).bytes().substr(head->offset, bytes) ==
      MappedFile(embedding->file).bytes().substr(embedding->offset, bytes)) {
    tensors.erase(head);
  }
}

void stream_tensors(const std::vector<TensorTransfer>& tensors, GgufWriter& writer, const std::string& progress_label) {
  const int64_t first_tensor = gguf_get_n_tensors(writer.metadata());
  for (const TensorTransfer& tensor : tensors) {
    writer.declare(tensor.name, tensor.to, tensor.shape);
  }
  const std::vector<Piece> pieces = cut_into_pieces(tensors);
  Progress progress(progress_label, static_cast<double>(pieces.size()));
  parallel_for(pieces.size(), [&](size_t index) {
    thread_local std::string source;
    thread_local std::string converted;
    const Piece& piece = pieces[index];
    const TensorTransfer& tensor = tensors[piece.tensor];
    source.resize(ggml_row_size(tensor.from, piece.values));
    read_at(tensor.file, tensor.offset + ggml_row_size(tensor.from, piece.first_value), source);
    const bool is_float = tensor.to == GGML_TYPE_F32 || tensor.to == GGML_TYPE_F16 || tensor.to == GGML_TYPE_BF16;
    if (is_float) {
      converted.resize(ggml_row_size(tensor.to, piece.values));
      convert_piece(tensor, piece.values, source.data(), converted.data());
    }
    writer.write_at(first_tensor + static_cast<int64_t>(piece.tensor), ggml_row_size(tensor.to, piece.first_value),
                    is_float ? converted : source);
    progress.advance();
  });
}

} // namespace armdyno
