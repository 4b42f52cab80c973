#include "quantize/calibration/compensated.hpp"

#include "linalg/cholesky.hpp"
#include "linalg/products.hpp"
#include "quantize/calibration/folding.hpp"
#include "quantize/calibration/tied_head.hpp"
#include "quantize/replay/pass.hpp"
#include "quantize/rounding/feedback.hpp"
#include "quantize/rounding/method.hpp"
#include "util/parallel.hpp"
#include "util/progress.hpp"

namespace armdyno {
namespace {

struct Job {
  const Graph& graph;
  const SourceTensors& tensors;
  const Recipe& recipe;
  const Sensitivity& sensitivity;
  int64_t window_tokens;
  int64_t tokens;
  TiedHeadBalance tied_head; // empty unless the head is tied and its input is rounded coarsely
};

bool keeps_head_tied(const SourceTensors& tensors, const Recipe& recipe) {
  return tensors.head_is_tied() && !recipe.contains(k_separate_head_tensor);
}

void shelve(const Job& job, const Section& section, PackedTensors packed, const Shelf& shelf) {
  job.tied_head.apply(section, job.recipe, job.tensors, packed);
  for (const auto& [name, bytes] : packed) {
    shelf.put(name, bytes);
  }
}

// Softmax ignores what all logits have in common, and what is left is smaller, so it rounds more finely.
void remove_mean_row(Matrix& head, const std::vector<float>& row_weights) {
  const Matrix mean = product({row_weights.data(), 1, head.rows(), head.rows()}, head.all());
  add_scaled(head.all(), {mean.row(0), head.rows(), head.columns(), 0}, -1);
}

// Takes both residual streams, the original model's and the rounded one's, through one section.
class SectionRounder {
public:
  SectionRounder(const Job& job, const Section& section)
      : m_job(job), m_section(section), m_weights(read_weights(section, job.tensors)) {}

  PackedTensors run(Slice<float> original, Slice<float> rounded) {
    const bool is_head = &m_section == &m_job.graph.sections.back();
    const auto groups = m_section.product_groups();
    const int64_t windows = original.rows / m_job.window_tokens;
    std::vector<std::vector<Matrix>> originals(groups.size());
    for (auto& values : originals) {
      values.resize(windows);
    }
    parallel_for(windows, [&](int64_t window) {
      Pass pass(m_section, m_weights, window_of(original, window));
      for (size_t group = 0; group < groups.size(); ++group) {
        originals[group][window] = Matrix::copy_of(pass.value(compared_step(groups[group])).all());
      }
      if (!is_head) {
        std::ranges::copy(pass.value(m_section.last()).values(), window_of(original, window).data);
      }
    });

    for (int64_t window = 0; window < windows; ++window) {
      m_passes.emplace_back(m_section, m_weights, window_of(rounded, window));
    }
    for (size_t group = 0; group < groups.size(); ++group) {
      round(groups[group], measure(groups[group], std::move(originals[group])));
    }
    parallel_for(is_head ? 0 : windows, [&](int64_t window) {
      std::ranges::copy(Pass(std::move(m_passes[window])).value(m_section.last()).values(),
                        window_of(rounded, window).data);
    });
    return std::move(m_packed);
  }

private:
  struct Moments {
    Matrix inputs; // of the rounded model's inputs to the group
    Matrix misses; // between those inputs and what the rounded model lacks at the compared step
  };

  template <typename T> Slice<T> window_of(Slice<T> stream, int64_t window) const {
    return stream.some_rows(window * m_job.window_tokens, m_job.window_tokens);
  }

  int input_step(const std::vector<int>& group) const { return m_section.steps[group[0]].inputs[0]; }

  // A product that is added straight into the residual stream can make up for the stream's whole error. Others
  // make up for the error of their input.
  int compared_step(const std::vector<int>& group) const {
    for (int step = group[0]; group.size() == 1 && m_section.readers(step).size() == 1;) {
      step = m_section.readers(step)[0];
      if (m_section.steps[step].operation == Operation::add) {
        return step;
      }
      if (m_section.steps[step].operation != Operation::bias) {
        break;
      }
    }
    return input_step(group);
  }

  Moments measure(const std::vector<int>& group, std::vector<Matrix> originals) {
    const auto factors = square_roots(m_job.sensitivity.token_weights(m_section.steps[group[0]].tensor));
    BriefMatrix inputs(m_job.tokens, m_weights[group[0]].matrix.columns());
    BriefMatrix misses(m_job.tokens, originals[0].columns());
    parallel_for(m_passes.size(), [&](int64_t window) {
      Pass& pass = m_passes[window];
      Matrix miss = std::move(originals[window]);
      add_scaled(miss.all(), pass.value(compared_step(group)).all(), -1);
      const float* own_factors = &factors[window * m_job.window_tokens];
      narrow(miss.all(), window_of(misses.all(), window), own_factors);
      narrow(pass.value(input_step(group)).all(), window_of(inputs.all(), window), own_factors);
      pass.keep_only(input_step(group));
    });
    return {gram(inputs.all()), product(misses.all().transposed(), inputs.all())};
  }

  void round(std::vector<int> group, Moments moments) {
    const bool compares_inputs = compared_step(group) == input_step(group);
    const Folding folding(m_section, input_step(group), m_job.recipe, m_job.tensors);
    std::erase_if(group, [&](int step) { return !m_job.recipe.contains(m_section.steps[step].tensor); });
    if (group.empty()) {
      return;
    }
    // Ridge regression of what is missing on the inputs that there are.
    Matrix& correction = moments.misses;
    const float damping = k_aim_damping + k_aim_damping_growth * moments.inputs.rows() / m_job.tokens;
    divide_by_factored(correction.all(),
                       damped_cholesky(Matrix::copy_of(moments.inputs.all()), {damping, k_typical_damping}));
    std::vector<GroupMember> members;
    for (const int step : group) {
      GroupMember& member = members.emplace_back(read_member(m_section.steps[step].tensor));
      if (compares_inputs) {
        add_scaled(member.weights.all(),
                   product(narrowed(member.weights.all()).all(), narrowed(correction.all()).all()).all());
      } else {
        add_scaled(member.weights.all(), correction.all());
      }
    }

    RoundedGroup rounded = round_group(std::move(members), moments.inputs, folding.freedom(), m_job.tokens);
    folding.apply(rounded.channel_scales, m_packed);
    for (size_t member = 0; member < group.size(); ++member) {
      const std::string& name = m_section.steps[group[member]].tensor;
      m_weights[group[member]].matrix = narrowed(rounded.for_unscaled_input(member, m_job.recipe.at(name)).all());
      m_packed[name] = std::move(rounded.packed[member]);
    }
  }

  GroupMember read_member(const std::string& name) const {
    GroupMember member{m_job.tensors.values(name), m_job.recipe.at(name), m_job.sensitivity.output_moments(name)};
    if (name != k_separate_head_tensor) {
      member.row_weights = output_diagonal(member.output_moments);
      return member;
    }
    member.row_weights = m_job.sensitivity.head_row_weights();
    if (m_job.graph.logits_are_final) {
      remove_mean_row(member.weights, member.row_weights);
    }
    return member;
  }

  const Job& m_job;
  const Section& m_section;
  std::vector<StepWeights> m_weights; // the original's, replaced as they are rounded; channels stay unscaled
  std::vector<Pass> m_passes;         // of the rounded model
  PackedTensors m_packed;
};

// Its rows are the model's inputs, and the head's too while that is tied, so both uses price their errors.
Matrix round_embedding(const Job& job, const Shelf& shelf) {
  const auto type = job.recipe.find(k_embedding_tensor);
  Matrix embedding = job.tensors.values(k_embedding_tensor);
  if (type == job.recipe.end()) {
    return embedding;
  }
  Matrix moments = job.sensitivity.embedding_moments();
  if (keeps_head_tied(job.tensors, job.recipe)) {
    add_scaled(moments.all(), job.sensitivity.head_moments().all());
  }
  std::vector<GroupMember> members;
  members.push_back({std::move(embedding), type->second, {}, job.sensitivity.head_row_weights()});
  RoundedGroup rounded = round_group(std::move(members), moments, {.fixed = job.tied_head.column_scales}, job.tokens);
  Matrix values = rounded.for_unscaled_input(0, type->second);
  PackedTensors packed;
  packed[k_embedding_tensor] = std::move(rounded.packed[0]);
  shelve(job, job.graph.sections.back(), std::move(packed), shelf);
  return values;
}

// The original model's stream above the rounded one's.
Matrix first_streams(const Job& job, const CalibrationText& text, const Shelf& shelf) {
  const Matrix original = embed(job.tensors.values(k_embedding_tensor), text.windows);
  const Matrix rounded = embed(round_embedding(job, shelf), text.windows);
  Matrix streams(2 * original.rows(), original.columns());
  std::ranges::copy(rounded.values(), std::ranges::copy(original.values(), streams.row(0)).out);
  return streams;
}

} // namespace

void round_with_compensation(const Graph& graph, const SourceTensors& tensors, const CalibrationText& text,
                             const Recipe& recipe, const Shelf& shelf) {
  const Sensitivity sensitivity(graph, tensors, text);
  const auto embedding = recipe.find(k_embedding_tensor);
  const bool balances_head =
      keeps_head_tied(tensors, recipe) && embedding != recipe.end() && rounds_input_coarsely(embedding->second);
  const Job job{graph,
                tensors,
                recipe,
                sensitivity,
                std::ssize(text.windows[0]),
                std::ssize(text.windows[0]) * std::ssize(text.windows),
                balances_head
                    ? balance_tied_head(graph, tensors, recipe, text.windows[0], sensitivity.head_row_weights())
                    : TiedHeadBalance()};
  const int64_t count = std::ssize(graph.sections) - (recipe.contains(k_separate_head_tensor) ? 0 : 1);

  Checkpoint checkpoint(shelf, "residual streams");
  Matrix streams;
  const int64_t done = checkpoint.restore(streams);
  Progress progress("Rounding weights", static_cast<double>(count), static_cast<double>(done));
  if (done > 0) {
    note(fmt::format("Resuming at layer {} of {}.", std::min((done + 2) / 2, count / 2), count / 2));
  } else {
    streams = first_streams(job, text, shelf);
  }
  for (int64_t index = done; index < count; ++index, progress.advance()) {
    PackedTensors packed =
        SectionRounder(job, graph.sections[index])
            .run(streams.all().some_rows(0, job.tokens), streams.all().some_rows(job.tokens, job.tokens));
    shelve(job, graph.sections[index], std::move(packed), shelf);
    checkpoint.reached(index + 1, streams);
  }
}

} // namespace armdyno
