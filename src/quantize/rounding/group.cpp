#include "quantize/rounding/group.hpp"

#include "quantize/rounding/method.hpp"
#include "util/error.hpp"

#include <cmath>

namespace armdyno {
namespace {

constexpr int64_t k_most_rows_studied = 4096;
constexpr float k_most_energy = 4; // of a token, against the median

// What rounding each channel alone would cost, up to a common factor. Each added bit makes a row count a quarter.
std::vector<float> channel_importance(const std::vector<GroupMember>& members, std::span<const float> energies) {
  std::vector<float> importance(energies.size());
  for (const GroupMember& member : members) {
    const float step_squared = std::exp2(9 - 2 * bits_per_weight(member.type));
    const auto order = rising_order(member.row_weights);
    for (const int row : std::span(order).last(std::min(std::ssize(order), k_most_rows_studied))) {
      const float* weights = member.weights.row(row);
      for (size_t column = 0; column < importance.size(); ++column) {
        importance[column] += member.row_weights[row] * step_squared * weights[column] * weights[column];
      }
    }
  }
  std::ranges::transform(importance, energies, importance.begin(), std::multiplies());
  return importance;
}

} // namespace

std::vector<RoundedMatrix> round_group(std::vector<GroupMember> members, const Matrix& moments, int64_t tokens) {
  const std::vector<float> energies = diagonal(moments.all());
  if (!std::ranges::all_of(energies, [](float energy) { return std::isfinite(energy); })) {
    throw InputError("the model's activations on calibration text are not finite",
                     "Download or convert the model again.");
  }
  int narrowest = k_block;
  for (const GroupMember& member : members) {
    const Format* format = find_format(member.type);
    narrowest = std::min(narrowest, format != nullptr ? format->width : k_block);
  }
  const float channels_per_token = static_cast<float>(moments.rows()) / tokens;
  const Damping damping{k_input_damping + k_input_damping_growth * channels_per_token,
                        k_typical_damping + k_input_damping_growth * channels_per_token};
  const InputMetric metric = input_metric(moments, channel_importance(members, energies), narrowest, damping);

  std::vector<RoundedMatrix> results;
  for (GroupMember& member : members) {
    const Format* format = find_format(member.type);
    results.push_back(format != nullptr ? round_matrix(member.weights, *format, metric, member.output_moments)
                                        : RoundedMatrix{pack_plainly(member.weights.all(), member.type, energies)});
    results.back().cost /= 1 + damping.own + damping.typical;
    member = {};
  }
  return results;
}

std::string round_alone(GroupMember member, const Matrix& moments, int64_t tokens) {
  member.row_weights.resize(member.weights.rows(), 1);
  std::vector<GroupMember> members;
  members.push_back(std::move(member));
  return std::move(round_group(std::move(members), moments, tokens)[0].packed);
}

Matrix correction_for(Matrix misses, const Matrix& moments, int64_t tokens) {
  const float damping = k_aim_damping + k_aim_damping_growth * moments.rows() / tokens;
  divide_by_factored(misses.all(), damped_cholesky(Matrix::copy_of(moments.all()), {damping, k_typical_damping}));
  return misses;
}

void damp_outliers(const Matrix& rows, std::vector<float>& factors) {
  const std::vector<float> energies = row_energies(rows.all());
  const float most = k_most_energy * median_entry(energies);
  for (size_t row = 0; row < factors.size(); ++row) {
    if (most > 0 && energies[row] > most) {
      factors[row] = std::min(factors[row], std::sqrt(most / energies[row]));
    }
  }
}

} // namespace armdyno
