#include "quantize/rounding/exact.hpp"

#include <cmath>

namespace armdyno {
namespace {

// Of a block's largest weight: BF16 may have moved that one and another by 2^-8 each.
constexpr float k_tolerance = 0x1p-7F;

bool pack_with_scale(const Format& format, const float* block, float scale, float tolerance, char* out) {
  std::array<uint8_t, k_block> codes{};
  float along = 0;
  float energy = 0;
  for (int index = 0; index < k_block; ++index) {
    const float level =
        scale == 0 ? 0 : std::clamp<float>(std::round(block[index] / scale), format.lowest_level, format.highest_level);
    if (std::abs(block[index] - level * scale) > tolerance) {
      return false;
    }
    codes[index] = static_cast<uint8_t>(level - format.lowest_level);
    along += level * block[index];
    energy += level * level;
  }
  const Grid fitted{energy > 0 ? along / energy : 0};
  pack_block(format, codes.data(), &fitted, {}, out);
  return true;
}

// The largest weight may be on any level. Scales have a sign, so the negative levels, which reach further, are enough.
bool pack_block_exactly(const Format& format, const float* block, char* out) {
  const float largest =
      *std::ranges::max_element(block, block + k_block, {}, [](float weight) { return std::abs(weight); });
  for (int level = format.lowest_level; level < 0; ++level) {
    if (pack_with_scale(format, block, largest / level, k_tolerance * std::abs(largest), out)) {
      return true;
    }
  }
  return false;
}

} // namespace

std::optional<std::string> pack_if_on_q4_0_grid(const Matrix& weights) {
  if (weights.columns() % k_block != 0) {
    return std::nullopt;
  }
  const Format& format = *find_format(GGML_TYPE_Q4_0);
  std::string packed;
  for (size_t first = 0; first < weights.values().size(); first += k_block) {
    const size_t end = packed.size();
    packed.resize(end + ggml_type_size(format.type));
    if (!pack_block_exactly(format, &weights.values()[first], &packed[end])) {
      return std::nullopt;
    }
  }
  return packed;
}

} // namespace armdyno
