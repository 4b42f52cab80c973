#pragma once

#include "model/llama_model.hpp"
#include "quantize/replay/tensors.hpp"

#include <exception>
#include <functional>
#include <optional>

// The graph that llama.cpp builds for a model, recorded so that it can be run a section at a time, with other
// weights, and backwards. Nothing here knows one family of models from another.

namespace armdyno {

enum class Operation { input, product, gain, bias, add, scale, normalize, rotate, attend, swiglu, geglu };

// Its value has a row for each token.
struct Step {
  Operation operation = Operation::input;
  std::vector<int> inputs; // earlier steps of the section
  std::string tensor;      // of a product, a gain or a bias
  float number = 0;        // the factor of `scale` and `attend`; the epsilon of `normalize`
  int64_t width = 0;       // of what is normalized together, or of a head
  int64_t reach = 0;       // attend: how many tokens each can see. rotate: the distance within a pair.
  Matrix angles;           // rotate: for each position, a pair's cosine and sine in the places of that pair
};

// From one state of the residual stream, its first step, to the next, its last: half a layer.
struct Section {
  std::vector<Step> steps;

  int last() const { return static_cast<int>(steps.size()) - 1; }
  // The steps that take this one's value.
  std::vector<int> readers(int step) const;
  // Its products, in order, with those that share an input together.
  std::vector<std::vector<int>> product_groups() const;
};

// The first section takes rows of the embedding. The last ends in the head, named "output.weight" even if tied.
struct Graph {
  std::vector<Section> sections;
  float logit_scale =
      1; // what the head's output is multiplied by; a soft cap, which divides and multiplies, counts as none
  Matrix head_inputs; // for the last tokens, as llama.cpp computed them

  // The step whose value is passed on: to the next section or, from the last, to the head.
  int exit_step(const Section& section) const {
    return &section == &sections.back() ? section.steps.back().inputs[0] : section.last();
  }
};

// Holds for texts up to as long as this one. Empty if the graph has anything but the operations above.
std::optional<Graph> record_graph(llama_model& model, const SourceTensors& tensors, const Tokens& text);

// The most that one batch holds.
struct BatchShape {
  size_t texts;
  size_t tokens;  // of each text
  size_t outputs; // the last tokens of each, which get logits
};

// For these texts, which are equally long, with as many outputs as half a gigabyte holds.
BatchShape affordable_shape(const llama_model& model, const std::vector<Tokens>& texts);

// Runs texts through llama.cpp. `wants` sees each node before it is computed, and `visit` sees those wanted after.
class ObservedContext {
public:
  ObservedContext(llama_model& model, BatchShape shape, std::function<bool(ggml_tensor*)> wants,
                  std::function<void(ggml_tensor*)> visit = {});
  ObservedContext(ObservedContext&&) = delete;

  // In one batch, each from an empty context. Throws what a callback threw.
  void run(const std::vector<Tokens>& texts);
  // Of the last run's outputs.
  Slice<const float> logits() const;

private:
  static bool observe(ggml_tensor* node, bool asking, void* user);

  size_t m_outputs;
  int64_t m_last_outputs = 0;
  std::function<bool(ggml_tensor*)> m_wants;
  std::function<void(ggml_tensor*)> m_visit;
  std::exception_ptr m_failure;
  llama_context_ptr m_context;
};

// Whether the node is the product of a weight matrix, or of some experts, with floats.
bool multiplies_weights(const ggml_tensor* node);
// Rows are counted through all the further dimensions.
float* float_row(const ggml_tensor* tensor, int64_t index);
Matrix copy_rows(const ggml_tensor* tensor, int64_t first, int64_t count);

// Without repacking, so that tensors keep their names and their layout.
llama_model_ptr load_plain_model(const fs::path& gguf);

} // namespace armdyno
