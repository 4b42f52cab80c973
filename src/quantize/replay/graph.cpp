#include "quantize/replay/graph.hpp"

#include "protocol/log_probs.hpp"
#include "util/interrupt.hpp"

#include <ggml-backend.h>

#include <bit>
#include <map>
#include <numeric>
#include <set>

namespace armdyno {
namespace {

constexpr size_t k_outputs_kept = 256;

float float_parameter(const ggml_tensor* node, int index) {
  return std::bit_cast<float>(node->op_params[index]);
}

// Has ggml rotate the pair (1, 0) at every position, so that every kind of frequency scaling comes out right.
Matrix rotation_angles(const ggml_tensor* node, int64_t positions, int64_t distance) {
  const int rotated = node->op_params[1];
  const ggml_context_ptr context(ggml_init({positions * (rotated + 1) * 2 * sizeof(float) + (1U << 20U)}));
  ggml_tensor* pairs = ggml_new_tensor_3d(context.get(), GGML_TYPE_F32, rotated, 1, positions);
  ggml_tensor* places = ggml_new_tensor_1d(context.get(), GGML_TYPE_I32, positions);
  for (int64_t index = 0; index < positions * rotated; ++index) {
    static_cast<float*>(pairs->data)[index] = index / distance % 2 == 0 ? 1 : 0;
  }
  std::iota(static_cast<int32_t*>(places->data), static_cast<int32_t*>(places->data) + positions, 0);
  ggml_tensor* angles = ggml_rope(context.get(), pairs, places, rotated, node->op_params[2]);
  std::ranges::copy(node->op_params, angles->op_params);
  angles->src[2] = node->src[2];

  ggml_cgraph* graph = ggml_new_graph(context.get());
  ggml_build_forward_expand(graph, angles);
  ggml_backend_dev_t cpu = ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU);
  const ggml_backend_ptr backend(ggml_backend_dev_init(cpu, nullptr));
  reinterpret_cast<ggml_backend_set_n_threads_t>(ggml_backend_reg_get_proc_address(
      ggml_backend_dev_backend_reg(cpu), "ggml_backend_set_n_threads"))(backend.get(), 1);
  ggml_backend_graph_compute(backend.get(), graph);
  return Matrix::copy_of({static_cast<const float*>(angles->data), positions, rotated, rotated});
}

// How many tokens the last one sees.
int64_t attention_reach(const ggml_tensor* mask, int64_t positions) {
  const auto* row =
      reinterpret_cast<const ggml_fp16_t*>(static_cast<const char*>(mask->data) + (positions - 1) * mask->nb[1]);
  return std::count_if(row, row + mask->ne[0], [](ggml_fp16_t entry) { return ggml_fp16_to_fp32(entry) == 0; });
}

bool is_head(const ggml_tensor* node) {
  return node->op == GGML_OP_MUL_MAT &&
         (node->src[0]->name == k_embedding_tensor || node->src[0]->name == k_separate_head_tensor);
}

class Recorder {
public:
  Recorder(const SourceTensors& tensors, int64_t positions) : m_tensors(tensors), m_positions(positions) {}

  // These are recorded once their inputs are computed, and the others at once.
  bool wants(const ggml_tensor* node) {
    const bool needs_values = node->op == GGML_OP_FLASH_ATTN_EXT || is_head(node);
    if (!needs_values) {
      visit(node);
    }
    return needs_values;
  }

  void visit(const ggml_tensor* node) {
    if (m_graph.head_inputs.empty()) {
      m_understood = m_understood && record(node);
    } else if (node->op == GGML_OP_SCALE) {
      m_graph.logit_scale *= float_parameter(node, 0);
    }
  }

  std::optional<Graph> finish() {
    return m_understood && !m_graph.head_inputs.empty() ? std::optional(std::move(m_graph)) : std::nullopt;
  }

private:
  bool record(const ggml_tensor* node) {
    const auto* const* sources = node->src;
    switch (node->op) {
    case GGML_OP_GET_ROWS:
      if (m_graph.sections.empty() && sources[0]->name == k_embedding_tensor) {
        return start_section(node);
      }
      [[fallthrough]]; // The last layer picks out the tokens whose logits are wanted.
    case GGML_OP_RESHAPE:
    case GGML_OP_PERMUTE:
    case GGML_OP_CONT:
      return alias(node, sources[0]);
    case GGML_OP_VIEW:
      return (sources[0]->op == GGML_OP_NONE || ggml_nelements(node) == ggml_nelements(sources[0])) &&
             alias(node, sources[0]);
    case GGML_OP_SET_ROWS: // into the KV cache, which attention then views
      return alias(node->view_src, sources[0]);
    case GGML_OP_MUL_MAT:
      return record_product(node);
    case GGML_OP_MUL:
      if (std::string_view(sources[1]->name) == "inp_scale_rows") { // one factor for every token's embedding
        const float factor = *static_cast<const float*>(sources[1]->data);
        return add_step(node, {.operation = Operation::scale, .number = factor}, {sources[0]});
      }
      return add_step(node, {Operation::gain}, {sources[0]}, sources[1]);
    case GGML_OP_ADD:
      return sources[1]->op == GGML_OP_NONE
                 ? add_step(node, {Operation::bias}, {sources[0]}, sources[1])
                 : add_step(node, {Operation::add}, {sources[0], sources[1]}) && start_section(node);
    case GGML_OP_SCALE:
      return add_step(node, {.operation = Operation::scale, .number = float_parameter(node, 0)}, {sources[0]});
    case GGML_OP_RMS_NORM:
      return add_step(node,
                      {.operation = Operation::normalize, .number = float_parameter(node, 0), .width = node->ne[0]},
                      {sources[0]});
    case GGML_OP_ROPE:
      return record_rotation(node);
    case GGML_OP_FLASH_ATTN_EXT:
      return record_attention(node);
    case GGML_OP_GLU: {
      const ggml_glu_op kind = ggml_get_glu_op(node);
      return (kind == GGML_GLU_OP_SWIGLU || kind == GGML_GLU_OP_GEGLU) &&
             add_step(node, {kind == GGML_GLU_OP_SWIGLU ? Operation::swiglu : Operation::geglu},
                      {sources[0], sources[1]});
    }
    default:
      return false;
    }
  }

  bool record_product(const ggml_tensor* node) {
    const ggml_tensor* input = node->src[1];
    if (!ggml_is_matrix(input) || !add_step(node, {Operation::product}, {input}, node->src[0])) {
      return false;
    }
    if (is_head(node)) {
      m_graph.sections.back().steps.back().tensor = k_separate_head_tensor;
      m_graph.head_inputs = Matrix::copy_of({static_cast<const float*>(input->data), input->ne[1], input->ne[0],
                                             static_cast<int64_t>(input->nb[1] / sizeof(float))});
    }
    return true;
  }

  bool record_rotation(const ggml_tensor* node) {
    const int mode = node->op_params[2];
    if (mode != GGML_ROPE_TYPE_NORMAL && mode != GGML_ROPE_TYPE_NEOX) {
      return false;
    }
    const int64_t distance = mode == GGML_ROPE_TYPE_NEOX ? node->op_params[1] / 2 : 1;
    Step step{.operation = Operation::rotate, .width = node->ne[0], .reach = distance};
    step.angles = rotation_angles(node, m_positions, distance);
    return add_step(node, std::move(step), {node->src[0]});
  }

  bool record_attention(const ggml_tensor* node) {
    const auto* const* sources = node->src;
    const bool plain = sources[3] != nullptr && sources[4] == nullptr && float_parameter(node, 1) == 0 &&
                       float_parameter(node, 2) == 0 && sources[0]->ne[0] == sources[2]->ne[0];
    return plain && add_step(node,
                             {.operation = Operation::attend,
                              .number = float_parameter(node, 0),
                              .width = sources[0]->ne[0],
                              .reach = attention_reach(sources[3], m_positions)},
                             {sources[0], sources[1], sources[2]});
  }

  // Values of earlier sections are forgotten, so a graph that reaches back to one is not understood.
  bool start_section(const ggml_tensor* node) {
    m_graph.sections.emplace_back().steps.emplace_back();
    m_steps = {{node, 0}};
    return true;
  }

  bool alias(const ggml_tensor* node, const ggml_tensor* source) {
    if (const auto found = m_steps.find(source); found != m_steps.end()) {
      m_steps[node] = found->second;
    }
    return true;
  }

  bool add_step(const ggml_tensor* node, Step step, std::initializer_list<const ggml_tensor*> inputs,
                const ggml_tensor* weights = nullptr) {
    for (const ggml_tensor* input : inputs) {
      if (!m_steps.contains(input)) {
        return false;
      }
      step.inputs.push_back(m_steps[input]);
    }
    if (weights != nullptr) {
      step.tensor = weights->name;
      if (m_tensors.find(step.tensor) == nullptr || !m_tensors_used.insert(step.tensor).second) {
        return false;
      }
    }
    m_graph.sections.back().steps.push_back(std::move(step));
    m_steps[node] = m_graph.sections.back().last();
    return true;
  }

  const SourceTensors& m_tensors;
  int64_t m_positions;
  Graph m_graph;
  std::map<const ggml_tensor*, int> m_steps;
  std::set<std::string> m_tensors_used;
  bool m_understood = true;
};

} // namespace

std::vector<int> Section::readers(int step) const {
  std::vector<int> result;
  for (int reader = step + 1; reader <= last(); ++reader) {
    if (std::ranges::contains(steps[reader].inputs, step)) {
      result.push_back(reader);
    }
  }
  return result;
}

std::vector<std::vector<int>> Section::product_groups() const {
  std::vector<std::vector<int>> groups;
  for (int input = 0; input < last(); ++input) {
    std::vector<int> group = readers(input);
    std::erase_if(group, [this](int step) { return steps[step].operation != Operation::product; });
    if (!group.empty()) {
      groups.push_back(std::move(group));
    }
  }
  return groups;
}

std::optional<Graph> record_graph(llama_model& model, const SourceTensors& tensors, const Tokens& text) {
  Recorder recorder(tensors, std::ssize(text));
  ObservedContext(
      model, {1, text.size(), k_outputs_kept}, [&](ggml_tensor* node) { return recorder.wants(node); },
      [&](ggml_tensor* node) { recorder.visit(node); })
      .run({text});
  return recorder.finish();
}

BatchShape affordable_shape(const llama_model& model, const std::vector<Tokens>& texts) {
  constexpr size_t most_logits = size_t{1} << 27U;
  const size_t outputs = most_logits / llama_vocab_n_tokens(llama_model_get_vocab(&model)) / texts.size();
  // With one token left out, the last layer picks its outputs in the same way for every length.
  return {texts.size(), texts[0].size(), std::clamp<size_t>(outputs, 1, texts[0].size() - 1)};
}

ObservedContext::ObservedContext(llama_model& model, BatchShape shape, std::function<bool(ggml_tensor*)> wants,
                                 std::function<void(ggml_tensor*)> visit)
    : m_outputs(std::min(shape.outputs, shape.tokens)), m_wants(std::move(wants)), m_visit(std::move(visit)) {
  auto params = llama_context_default_params();
  params.n_seq_max = shape.texts;
  params.n_ctx = shape.texts * GGML_PAD(shape.tokens, 256);
  params.n_batch = params.n_ubatch = shape.texts * shape.tokens;
  params.n_outputs_max = shape.texts * m_outputs;
  params.kv_unified = false;
  params.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_ENABLED;
  params.cb_eval = observe;
  params.cb_eval_user_data = this;
  m_context = make_context(model, params);
}

// After a failure it asks for the next node and then declines to go on, which is how a graph is stopped.
bool ObservedContext::observe(ggml_tensor* node, bool asking, void* user) {
  auto& self = *static_cast<ObservedContext*>(user);
  try {
    if (!self.m_failure) {
      check_interrupt();
      if (asking) {
        return (node->flags & GGML_TENSOR_FLAG_COMPUTE) != 0 && self.m_wants(node);
      }
      self.m_visit(node);
      return true;
    }
  } catch (...) {
    self.m_failure = std::current_exception();
  }
  return asking;
}

void ObservedContext::run(const std::vector<Tokens>& texts) {
  llama_memory_clear(llama_get_memory(m_context.get()), false);
  m_last_outputs = 0;
  TokenBatch batch;
  for (llama_seq_id sequence = 0; const Tokens& text : texts) {
    for (size_t position = 0; position < text.size(); ++position) {
      batch.add(text[position], static_cast<llama_pos>(position), sequence,
                position + m_outputs >= text.size() ? Output::logits : Output::none);
    }
    m_last_outputs += static_cast<int64_t>(std::min(m_outputs, text.size()));
    ++sequence;
  }
  share_cores(*m_context);
  batch.decode(m_context.get());
  if (m_failure) {
    std::rethrow_exception(std::exchange(m_failure, nullptr));
  }
}

Slice<const float> ObservedContext::logits() const {
  const int64_t vocabulary = llama_vocab_n_tokens(llama_model_get_vocab(llama_get_model(m_context.get())));
  return {llama_get_logits(m_context.get()), m_last_outputs, vocabulary, vocabulary};
}

bool multiplies_weights(const ggml_tensor* node) {
  return (node->op == GGML_OP_MUL_MAT || node->op == GGML_OP_MUL_MAT_ID) && node->src[0]->op == GGML_OP_NONE &&
         node->src[1]->type == GGML_TYPE_F32 && node->src[1]->nb[0] == sizeof(float);
}

float* float_row(const ggml_tensor* tensor, int64_t index) {
  auto* bytes = static_cast<char*>(tensor->data);
  for (int dimension = 1; dimension < GGML_MAX_DIMS; index /= tensor->ne[dimension++]) {
    bytes += index % tensor->ne[dimension] * tensor->nb[dimension];
  }
  return reinterpret_cast<float*>(bytes);
}

Matrix copy_rows(const ggml_tensor* tensor, int64_t first, int64_t count) {
  Matrix rows(count, tensor->ne[0]);
  for (int64_t row = 0; row < count; ++row) {
    std::copy_n(float_row(tensor, first + row), rows.columns(), rows.row(row));
  }
  return rows;
}

llama_model_ptr load_plain_model(const fs::path& gguf) {
  auto params = llama_model_default_params();
  params.use_extra_bufts = false;
  return load_model(gguf, params);
}

} // namespace armdyno
