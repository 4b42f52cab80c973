#include "quantize/rounding/group.hpp"

#include "linalg/simd.hpp"
#include "quantize/rounding/feedback.hpp"
#include "quantize/rounding/method.hpp"

#include <cmath>

namespace armdyno {
namespace {

constexpr int k_balance_rounds = 8;
constexpr float k_most_scale = 16;
constexpr int64_t k_most_rows_studied = 4096;

// Calls body(row, weight) for the rows that count most. Each added bit makes a row count a quarter as much.
template <typename Body> void for_weighted_rows(const std::vector<GroupMember>& members, Body body) {
  for (const GroupMember& member : members) {
    const float bits = 8.F * ggml_type_size(member.type) / ggml_blck_size(member.type);
    const auto order = rising_order(member.row_weights);
    for (const int row : std::span(order).last(std::min(std::ssize(order), k_most_rows_studied))) {
      body(member.weights.row(row), member.row_weights[row] * std::exp2(9 - 2 * bits));
    }
  }
}

// What rounding each channel alone would cost, up to a common factor.
std::vector<float> channel_importance(const std::vector<GroupMember>& members, const Matrix& moments) {
  std::vector<float> importance(moments.rows());
  for_weighted_rows(members, [&](const float* row, float weight) {
    for (size_t column = 0; column < importance.size(); ++column) {
      importance[column] += weight * row[column] * row[column];
    }
  });
  std::ranges::transform(importance, diagonal(moments.all()), importance.begin(), std::multiplies());
  return importance;
}

// A block's step follows its largest weight, for which the 8-norm stands in. Shares its square out among the channels.
ARMDYNO_VECTORIZED void add_step_shares(const float* row, const float* scales, int64_t count, float weight,
                                        float* shares) {
  for (int64_t first = 0; first < count; first += k_block) {
    float powers[k_block];
    float energy = 1e-30F;
#pragma omp simd reduction(+ : energy)
    for (int index = 0; index < k_block; ++index) {
      const float scaled = row[first + index] * scales[first + index];
      powers[index] = scaled * scaled;
      energy += powers[index];
    }
    float total = 1e-12F;
#pragma omp simd reduction(+ : total)
    for (int index = 0; index < k_block; ++index) {
      const float part = powers[index] / energy + 1e-6F;
      powers[index] = part * part * part * part;
      total += powers[index];
    }
    const float factor = weight * energy * std::sqrt(std::sqrt(total)) / total;
#pragma omp simd
    for (int index = 0; index < k_block; ++index) {
      shares[first + index] += factor * powers[index];
    }
  }
}

// A block costs its squared step times the sum of its channels' prices. Scaling a channel up lowers its price and
// widens the step; at the best scales, its share of the one equals its share of the other.
std::vector<float> balanced_scales(const std::vector<GroupMember>& members, const InputMetric& metric,
                                   const std::vector<int>& scale_of) {
  const auto count = std::ssize(metric.order);
  const auto place = inverse_order(metric.order);
  const auto pivots = diagonal(metric.lower.all());
  std::vector<float> scales(count, 1);
  for (int round = 0; round < k_balance_rounds; ++round) {
    std::vector<float> shares(count);
    for_weighted_rows(members, [&](const float* row, float weight) {
      add_step_shares(row, scales.data(), count, weight, shares.data());
    });
    const auto price = [&](int64_t channel) { return std::pow(pivots[place[channel]] / scales[channel], 2); };
    std::vector<double> gain(count, 1e-200);
    std::vector<double> loss(count, 1e-200);
    for (int64_t first = 0; first < count; first += k_block) {
      double prices = 0;
      double step = 0;
      for (int64_t channel = first; channel < first + k_block; ++channel) {
        prices += price(channel);
        step += shares[channel];
      }
      for (int64_t channel = first; channel < first + k_block; ++channel) {
        gain[scale_of[channel]] += price(channel) * step;
        loss[scale_of[channel]] += shares[channel] * prices;
      }
    }
    for (int64_t channel = 0; channel < count; ++channel) {
      const double change = std::pow(gain[scale_of[channel]] / loss[scale_of[channel]], 0.1);
      scales[channel] = std::clamp(scales[channel] * static_cast<float>(change), 1 / k_most_scale, k_most_scale);
    }
  }
  return scales;
}

} // namespace

Matrix RoundedGroup::for_unscaled_input(size_t member, ggml_type type) const {
  Matrix weights = unpack(packed[member], type, std::ssize(channel_scales));
  std::vector<float> inverse(channel_scales.size());
  std::ranges::transform(channel_scales, inverse.begin(), [](float scale) { return 1 / scale; });
  scale_columns(weights.all(), inverse);
  return weights;
}

RoundedGroup round_group(std::vector<GroupMember> members, const Matrix& moments, const ChannelFreedom& freedom,
                         int64_t tokens) {
  const int64_t count = moments.rows();
  RoundedGroup result{freedom.fixed.empty() ? std::vector<float>(count, 1) : freedom.fixed};
  std::vector<float>& scale = result.channel_scales;

  int narrowest = k_block;
  for (const GroupMember& member : members) {
    const Format* format = find_format(member.type);
    narrowest = std::min(narrowest, format != nullptr ? format->width : k_block);
  }
  const float channels_per_token = static_cast<float>(count) / tokens;
  const Damping damping{k_input_damping + k_input_damping_growth * channels_per_token,
                        k_typical_damping + k_input_damping_growth * channels_per_token};
  InputMetric metric = input_metric(moments, channel_importance(members, moments), narrowest, damping);
  if (!freedom.scale_of.empty() && count % k_block == 0) {
    scale = balanced_scales(members, metric, freedom.scale_of);
  }
  std::vector<float> energies = diagonal(moments.all());
  for (int64_t place = 0; place < count; ++place) {
    const int channel = metric.order[place];
    scale_columns(metric.lower.all().some_rows(place, 1), std::vector(count, 1 / scale[channel]));
    energies[channel] /= scale[channel] * scale[channel];
  }

  for (GroupMember& member : members) {
    scale_columns(member.weights.all(), scale);
    const Format* format = find_format(member.type);
    RoundedMatrix rounded = format != nullptr
                                ? round_matrix(member.weights, *format, metric, member.output_moments)
                                : RoundedMatrix{pack_plainly(member.weights.all(), member.type, energies)};
    result.packed.push_back(std::move(rounded.packed));
    result.costs.push_back(rounded.cost / (1 + damping.own + damping.typical));
    member = {};
  }
  return result;
}

} // namespace armdyno
