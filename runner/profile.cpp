#include "graph.hpp"
#include "operations.hpp"
#include "system_counters.hpp"

#include <ggml-alloc.h>

namespace armdyno::runner {
namespace {

// The nodes that ggml's CPU backend runs, and so reports the end of.
bool is_computed(const ggml_tensor* node) {
  const bool moves_nothing = node->op == GGML_OP_NONE || node->op == GGML_OP_RESHAPE || node->op == GGML_OP_VIEW ||
                             node->op == GGML_OP_PERMUTE || node->op == GGML_OP_TRANSPOSE;
  return !moves_nothing && (node->flags & GGML_TENSOR_FLAG_COMPUTE) != 0;
}

GraphNode describe(const ggml_tensor* node) {
  GraphNode description{ggml_op_desc(node)};
  const ggml_tensor* weights = node->src[0];
  if ((node->op == GGML_OP_MUL_MAT || node->op == GGML_OP_MUL_MAT_ID) && weights->buffer != nullptr &&
      ggml_backend_buffer_get_usage(weights->buffer) == GGML_BACKEND_BUFFER_USAGE_WEIGHTS) {
    description.tensor = weights->name;
    description.type = ggml_type_name(weights->type);
    description.buffer = ggml_backend_buffer_name(weights->buffer);
  }
  return description;
}

// What one more node costs when it has next to nothing to compute.
double empty_node_us(ggml_threadpool* pool, int threads) {
  constexpr size_t nodes = 1000;
  const auto context = make_graph_context(nodes + 1);
  ggml_tensor* last = ggml_new_tensor_1d(context.get(), GGML_TYPE_F32, 1);
  for (size_t i = 0; i < nodes; ++i) {
    last = ggml_scale(context.get(), last, 1);
  }
  const ggml_backend_buffer_ptr buffer(
      ggml_backend_alloc_ctx_tensors_from_buft(context.get(), ggml_backend_cpu_buffer_type()));
  ggml_backend_buffer_clear(buffer.get(), 0);
  return time_graph_us(context.get(), {last}, pool, threads) / nodes;
}

} // namespace

ProfileDecode::Reply answer(const ProfileDecode& question, Session& session) {
  const CacheMissCounter misses; // before the settings start the workers, which inherit it
  session.apply(question.settings);
  session.deepen_to(question.depth);

  std::vector<GraphNode> nodes;
  session.on_node = [&](const ggml_tensor* node) {
    if (is_computed(node)) {
      nodes.push_back(describe(node));
    }
  };
  session.evaluate(1);

  // The first thread asks whether to abort after every node, which times them without splitting the graph.
  std::vector<double> marks_ms;
  marks_ms.reserve(nodes.size() + 1);
  const ggml_tensor* first_node = nullptr;
  session.on_node = [&](const ggml_tensor* node) {
    if (first_node == nullptr) {
      first_node = node;
      marks_ms.push_back(now_ms());
    }
  };
  const auto mark = [](void* marks) {
    static_cast<std::vector<double>*>(marks)->push_back(now_ms());
    return false;
  };
  llama_set_abort_callback(session.context(), mark, &marks_ms);
  const int tokens = question.generate;
  const auto misses_before = misses.read();
  const double start = now_ms();
  bool matched = true;
  for (int token = 0; token < tokens && matched; ++token) {
    marks_ms.clear();
    first_node = nullptr;
    session.evaluate(1);
    matched = marks_ms.size() == nodes.size() + 1;
    for (size_t i = 0; matched && i < nodes.size(); ++i) {
      nodes[i].us += (marks_ms[i + 1] - marks_ms[i]) * 1e3 / tokens;
    }
  }
  ProfileDecode::Reply reply{.token_us = (now_ms() - start) * 1e3 / tokens, .nodes = nodes};
  const auto misses_after = misses.read();
  llama_set_abort_callback(session.context(), nullptr, nullptr);
  session.on_node = nullptr;
  if (!matched) {
    throw std::runtime_error("this model's graph cannot be profiled");
  }
  if (misses_before && misses_after > misses_before) {
    reply.cache_misses = static_cast<double>(*misses_after - *misses_before) / tokens;
  }
  const int threads = llama_n_threads(session.context());
  reply.barrier_us =
      threads == 1 ? 0 : std::max(0.0, empty_node_us(session.decode_pool(), threads) - empty_node_us(nullptr, 1));
  return reply;
}

} // namespace armdyno::runner
