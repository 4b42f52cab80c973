#pragma once

#include <ggml-cpp.h>
#include <ggml-cpu.h>

#include <vector>

namespace armdyno::runner {

// Room for the descriptions of this many tensors and one graph of them.
ggml_context_ptr make_graph_context(size_t tensors);

// The median time of a graph that computes `outputs`, whose tensors are all allocated.
double time_graph_us(ggml_context* context, const std::vector<ggml_tensor*>& outputs, ggml_threadpool* pool,
                     int threads);

} // namespace armdyno::runner
