#include "graph.hpp"

#include "clock.hpp"

#include <algorithm>

namespace armdyno::runner {

ggml_context_ptr make_graph_context(size_t tensors) {
  return ggml_context_ptr(ggml_init({tensors * ggml_tensor_overhead() + ggml_graph_overhead(), nullptr, true}));
}

double time_graph_us(ggml_context* context, const std::vector<ggml_tensor*>& outputs, ggml_threadpool* pool,
                     int threads) {
  constexpr size_t usual_runs = 4;
  constexpr double enough_ms = 40;
  constexpr double most_ms = 300;
  ggml_cgraph* graph = ggml_new_graph(context);
  for (ggml_tensor* output : outputs) {
    ggml_build_forward_expand(graph, output);
  }
  ggml_cplan plan = ggml_graph_plan(graph, threads, pool);
  std::vector<uint8_t> scratch(plan.work_size);
  plan.work_data = scratch.data();

  std::vector<double> runs_ms;
  for (const double begun = now_ms(); now_ms() - begun < (runs_ms.size() < usual_runs ? most_ms : enough_ms);) {
    const double start = now_ms();
    ggml_graph_compute(graph, &plan);
    runs_ms.push_back(now_ms() - start);
  }
  // The lower median, since the first run is cold.
  std::ranges::sort(runs_ms);
  return runs_ms[(runs_ms.size() - 1) / 2] * 1e3;
}

} // namespace armdyno::runner
