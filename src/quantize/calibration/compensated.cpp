#include "quantize/calibration/compensated.hpp"

#include "linalg/products.hpp"
#include "quantize/replay/pass.hpp"
#include "quantize/rounding/group.hpp"
#include "util/parallel.hpp"
#include "util/progress.hpp"

namespace armdyno {
namespace {

struct Job {
  const Graph& graph;
  const SourceTensors& tensors;
  const Recipe& recipe;
  const Sensitivity& sensitivity;
  const Windows& windows;
  Shelf& shelf;
};

// Where a group of products is made to agree with the original model.
struct Aim {
  int step;
  float factor = 1; // from the product to that step
};

// Takes both residual streams, the original model's and the rounded one's, through one section.
class SectionRounder {
public:
  SectionRounder(const Job& job, const Section& section)
      : m_job(job), m_section(section), m_tokens(token_count(job.windows)),
        m_weights(read_weights(section, job.tensors)) {}

  void run(Slice<float> original, Slice<float> rounded) {
    const bool is_head = &m_section == &m_job.graph.sections.back();
    const auto groups = m_section.product_groups();
    const Windows& windows = m_job.windows;
    std::vector<std::vector<Matrix>> originals(groups.size());
    for (auto& values : originals) {
      values.resize(windows.size());
    }
    parallel_for(windows.size(), [&](size_t index) {
      const Slice<float> rows = windows[index].rows_of(original);
      Pass pass(m_section, m_weights, windows[index], rows);
      for (size_t group = 0; group < groups.size(); ++group) {
        originals[group][index] = Matrix::copy_of(pass.value(aim_of(groups[group]).step).all());
      }
      if (!is_head) {
        std::ranges::copy(pass.value(m_section.last()).values(), rows.data);
      }
    });

    for (const Window& window : windows) {
      m_passes.emplace_back(m_section, m_weights, window, window.rows_of(rounded));
    }
    for (size_t group = 0; group < groups.size(); ++group) {
      round(groups[group], measure(groups[group], std::move(originals[group])));
    }
    parallel_for(is_head ? 0 : windows.size(), [&](size_t index) {
      Pass pass = std::move(m_passes[index]);
      std::ranges::copy(pass.value(m_section.last()).values(), windows[index].rows_of(rounded).data);
    });
  }

private:
  struct Moments {
    Matrix inputs; // of the rounded model's inputs to the group
    Matrix misses; // between those inputs and what the rounded model lacks where the group is aimed
  };

  int input_step(const std::vector<int>& group) const { return m_section.steps[group[0]].inputs[0]; }

  // A product that is added into the residual stream can make up for the stream's whole error. Others make up for
  // the error of their input.
  Aim aim_of(const std::vector<int>& group) const {
    for (Aim aim{group[0]}; group.size() == 1 && m_section.readers(aim.step).size() == 1;) {
      aim.step = m_section.readers(aim.step)[0];
      const Step& step = m_section.steps[aim.step];
      if (step.operation == Operation::add) {
        return aim;
      }
      if (step.operation == Operation::scale && step.number != 0) {
        aim.factor *= step.number;
      } else if (step.operation != Operation::bias) {
        break;
      }
    }
    return {input_step(group)};
  }

  Moments measure(const std::vector<int>& group, std::vector<Matrix> originals) {
    const auto factors = square_roots(m_job.sensitivity.token_weights(m_section.steps[group[0]].tensor));
    BriefMatrix inputs(m_tokens, m_weights[group[0]].matrix.columns());
    BriefMatrix misses(m_tokens, originals[0].columns());
    parallel_for(m_passes.size(), [&](size_t index) {
      const Window& window = m_job.windows[index];
      Pass& pass = m_passes[index];
      Matrix miss = std::move(originals[index]);
      add_scaled(miss.all(), pass.value(aim_of(group).step).all(), -1);
      narrow(miss.all(), window.rows_of(misses.all()), &factors[window.first_row]);
      narrow(pass.value(input_step(group)).all(), window.rows_of(inputs.all()), &factors[window.first_row]);
      pass.keep_only(input_step(group));
    });
    return {gram(inputs.all()), product(misses.all().transposed(), inputs.all())};
  }

  void round(std::vector<int> group, Moments moments) {
    const Aim aim = aim_of(group);
    const bool aims_at_input = aim.step == input_step(group);
    std::erase_if(group, [&](int step) { return !m_job.recipe.contains(m_section.steps[step].tensor); });
    if (group.empty()) {
      return;
    }
    const Matrix correction = correction_for(std::move(moments.misses), moments.inputs, m_tokens);
    std::vector<GroupMember> members;
    for (const int step : group) {
      Matrix& weights = members.emplace_back(read_member(m_section.steps[step].tensor)).weights;
      if (aims_at_input) {
        add_scaled(weights.all(), product(narrowed(weights.all()).all(), narrowed(correction.all()).all()).all());
      } else {
        add_scaled(weights.all(), correction.all(), 1 / aim.factor);
      }
    }

    const auto rounded = round_group(std::move(members), moments.inputs, m_tokens);
    for (size_t member = 0; member < group.size(); ++member) {
      const std::string& name = m_section.steps[group[member]].tensor;
      const Matrix values = unpack(rounded[member].packed, m_job.recipe.at(name), moments.inputs.rows());
      m_weights[group[member]].matrix = narrowed(values.all());
      m_job.shelf.put(name, {rounded[member].packed});
    }
  }

  GroupMember read_member(const std::string& name) const {
    GroupMember member{m_job.tensors.values(name), m_job.recipe.at(name), m_job.sensitivity.output_moments(name)};
    member.row_weights =
        name == k_separate_head_tensor ? m_job.sensitivity.head_row_weights() : output_diagonal(member.output_moments);
    return member;
  }

  const Job& m_job;
  const Section& m_section;
  int64_t m_tokens;
  std::vector<StepWeights> m_weights; // the original's, replaced as they are rounded
  std::vector<Pass> m_passes;         // of the rounded model
};

// Its rows are the model's inputs, and the head's too while that is tied, so both uses price their errors.
Matrix round_embedding(const Job& job) {
  const auto type = job.recipe.find(k_embedding_tensor);
  Matrix embedding = job.tensors.values(k_embedding_tensor);
  if (type == job.recipe.end()) {
    return embedding;
  }
  Matrix moments = job.sensitivity.embedding_moments();
  if (job.tensors.head_is_tied() && !job.recipe.contains(k_separate_head_tensor)) {
    add_scaled(moments.all(), job.sensitivity.head_moments().all());
  }
  const std::string packed = round_alone({std::move(embedding), type->second, {}, job.sensitivity.head_row_weights()},
                                         moments, token_count(job.windows));
  job.shelf.put(k_embedding_tensor, {packed});
  return unpack(packed, type->second, moments.rows());
}

// The original model's stream above the rounded one's.
Matrix first_streams(const Job& job) {
  const Matrix original = embed(job.tensors.values(k_embedding_tensor), job.windows);
  const Matrix rounded = embed(round_embedding(job), job.windows);
  Matrix streams(2 * original.rows(), original.columns());
  std::ranges::copy(rounded.values(), std::ranges::copy(original.values(), streams.row(0)).out);
  return streams;
}

} // namespace

void round_with_compensation(const Graph& graph, const SourceTensors& tensors, const CalibrationText& text,
                             const Recipe& recipe, Shelf& shelf) {
  const Sensitivity sensitivity(graph, tensors, text);
  const Job job{graph, tensors, recipe, sensitivity, text.windows, shelf};
  const int64_t tokens = token_count(text.windows);
  const int64_t count = std::ssize(graph.sections) - (recipe.contains(k_separate_head_tensor) ? 0 : 1);

  Checkpoint checkpoint(shelf, "residual streams");
  Matrix streams;
  const int64_t done = checkpoint.restore(streams);
  Progress progress("Rounding weights", static_cast<double>(count), static_cast<double>(done));
  if (done > 0) {
    note(fmt::format("Resuming at layer {} of {}.", std::min((done + 2) / 2, count / 2), count / 2));
  } else {
    streams = first_streams(job);
  }
  for (int64_t index = done; index < count; ++index, progress.advance()) {
    SectionRounder(job, graph.sections[index])
        .run(streams.all().some_rows(0, tokens), streams.all().some_rows(tokens, tokens));
    checkpoint.reached(index + 1, streams);
  }
}

} // namespace armdyno
