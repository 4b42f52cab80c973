#include "graph.hpp"
#include "operations.hpp"
#include "protocol/failure.hpp"
#include "timed.hpp"

#include <ggml-alloc.h>

#include <algorithm>
#include <cstring>

namespace armdyno::runner {
namespace {

// Decode streams a whole model through the caches, so the matrix is copied until it no longer fits in them.
constexpr size_t k_streamed_bytes = 96U << 20U;
constexpr size_t k_most_copies = 512;

std::vector<float> random_floats(size_t count) {
  std::minstd_rand random;
  std::vector<float> values(count);
  std::ranges::generate(values, [&] { return std::uniform_real_distribution<float>(-1, 1)(random); });
  return values;
}

// Where llama.cpp would put such weights: the first special buffer type that takes them, else plain memory.
ggml_backend_buffer_type_t buffer_type_for(const Kernel& shape) {
  ggml_backend_reg_t backend = ggml_backend_cpu_reg();
  ggml_backend_dev_t cpu = ggml_backend_reg_dev_get(backend, 0);
  const auto list_special = reinterpret_cast<ggml_backend_dev_get_extra_bufts_t>(
      ggml_backend_reg_get_proc_address(backend, "ggml_backend_dev_get_extra_bufts"));
  const auto context = make_graph_context(3);
  ggml_tensor* weights = ggml_new_tensor_2d(context.get(), shape.type, shape.columns, shape.rows);
  const ggml_tensor* product =
      ggml_mul_mat(context.get(), weights, ggml_new_tensor_2d(context.get(), GGML_TYPE_F32, shape.columns, 512));
  for (auto* special = list_special(cpu); *special != nullptr; ++special) {
    const ggml_backend_buffer_ptr empty(ggml_backend_buft_alloc_buffer(*special, 0));
    weights->buffer = empty.get();
    if (ggml_backend_dev_supports_op(cpu, product)) {
      return *special;
    }
  }
  return ggml_backend_cpu_buffer_type();
}

std::vector<char> random_matrix(const Kernel& shape) {
  const size_t row_bytes = ggml_row_size(shape.type, shape.columns);
  std::vector<char> matrix(row_bytes * shape.rows);
  ggml_quantize_chunk(shape.type, random_floats(shape.columns).data(), matrix.data(), 0, 1, shape.columns, nullptr);
  for (size_t offset = row_bytes; offset < matrix.size(); offset += row_bytes) {
    std::memcpy(&matrix[offset], matrix.data(), row_bytes);
  }
  return matrix;
}

ggml_backend_buffer_ptr allocate(ggml_context* context, ggml_backend_buffer_type_t type) {
  ggml_backend_buffer_ptr buffer(ggml_backend_alloc_ctx_tensors_from_buft(context, type));
  if (!buffer) {
    throw TrialFailure(FailureKind::no_memory, "cannot allocate a test matrix");
  }
  return buffer;
}

double us_per_token(const std::vector<ggml_tensor*>& matrices, int tokens, ggml_threadpool* pool, int threads) {
  const auto context = make_graph_context(matrices.size() + 1);
  ggml_tensor* input = ggml_new_tensor_2d(context.get(), GGML_TYPE_F32, matrices[0]->ne[0], tokens);
  std::vector<ggml_tensor*> products(matrices.size());
  std::ranges::transform(matrices, products.begin(),
                         [&](ggml_tensor* matrix) { return ggml_mul_mat(context.get(), matrix, input); });
  const auto buffer = allocate(context.get(), ggml_backend_cpu_buffer_type());
  ggml_backend_tensor_set(input, random_floats(ggml_nelements(input)).data(), 0, ggml_nbytes(input));
  return time_graph_us(context.get(), products, pool, threads) / static_cast<double>(matrices.size() * tokens);
}

} // namespace

TimeKernel::Reply answer(const TimeKernel& question) {
  const Kernel& shape = question.kernel;
  const Placement placement{question.threads, question.cpus};
  const auto bytes = random_matrix(shape);
  std::vector<ggml_tensor*> copies(std::min(k_streamed_bytes / bytes.size() + 1, k_most_copies));
  const auto context = make_graph_context(copies.size());
  for (auto& copy : copies) {
    copy = ggml_new_tensor_2d(context.get(), shape.type, shape.columns, shape.rows);
  }
  const auto buffer = allocate(context.get(), buffer_type_for(shape));
  for (ggml_tensor* copy : copies) {
    ggml_backend_tensor_set(copy, bytes.data(), 0, bytes.size());
  }
  const auto pool = make_thread_pool(placement);
  KernelTime time;
  const auto time_both = [&](double /*start*/) {
    time.decode_us = us_per_token(copies, 1, pool.get(), placement.threads);
    time.prefill_us = us_per_token({copies[0]}, question.batch, pool.get(), placement.threads);
    return 0;
  };
  std::set<int> cpus;
  const PartUsage usage = timed(time_both, cpus);
  return {time, usage};
}

} // namespace armdyno::runner
