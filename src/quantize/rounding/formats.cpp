#include "quantize/rounding/formats.hpp"

#include "util/parallel.hpp"

#include <cmath>
#include <cstring>

namespace armdyno {
namespace {

constexpr float k_iq4_nl_levels[] = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};

constexpr Format k_formats[] = {
    {GGML_TYPE_Q4_0, 32, -8, 7, {}, 0},     {GGML_TYPE_IQ4_NL, 32, -127, 113, k_iq4_nl_levels, 0},
    {GGML_TYPE_Q5_0, 32, -16, 15, {}, 0},   {GGML_TYPE_Q8_0, 32, -127, 127, {}, 0},
    {GGML_TYPE_Q4_K, 32, 0, 15, {}, 63},    {GGML_TYPE_Q5_K, 32, 0, 31, {}, 63},
    {GGML_TYPE_Q6_K, 16, -32, 31, {}, 127},
};

constexpr int64_t k_rows_per_task = 256;

void put_f16(float value, char*& out) {
  const ggml_fp16_t half = ggml_fp32_to_fp16(std::clamp(value, -65504.F, 65504.F));
  out = std::copy_n(reinterpret_cast<const char*>(&half), sizeof half, out);
}

// Takes `bits` bits from each code, above its lowest `shift`. Byte n holds those of codes n, n + run, n + 2 * run
// and so on, from the lowest bit up; when it is full, another run of bytes starts.
void put_bits(const uint8_t* codes, int count, unsigned shift, unsigned bits, int run, char*& out) {
  const int per_byte = 8 / static_cast<int>(bits);
  for (int first = 0; first < count; first += run * per_byte) {
    for (int index = first; index < first + run; ++index) {
      unsigned byte = 0;
      for (int part = 0; part < per_byte; ++part) {
        byte |= ((codes[index + part * run] >> shift) & ((1U << bits) - 1)) << (part * bits);
      }
      *out++ = static_cast<char>(byte);
    }
  }
}

int in_units(float value, float unit) {
  return unit == 0 ? 0 : static_cast<int>(std::lround(value / unit));
}

// Two F16 units, then eight scales and eight offsets of six bits each.
void put_grids(const Grid* grids, GridUnits units, char*& out) {
  put_f16(units.scale, out);
  put_f16(units.offset, out);
  for (int index = 0; index < 4; ++index) {
    const int late_scale = in_units(grids[index + 4].scale, units.scale);
    const int late_offset = in_units(grids[index + 4].offset, units.offset);
    out[index] = static_cast<char>(in_units(grids[index].scale, units.scale) + late_scale / 16 * 64);
    out[index + 4] = static_cast<char>(in_units(grids[index].offset, units.offset) + late_offset / 16 * 64);
    out[index + 8] = static_cast<char>(late_scale % 16 + late_offset % 16 * 16);
  }
  out += 12;
}

} // namespace

const Format* find_format(ggml_type type) {
  const auto* found = std::ranges::find(k_formats, type, &Format::type);
  return found == std::end(k_formats) ? nullptr : found;
}

void pack_block(const Format& format, const uint8_t* codes, const Grid* grids, GridUnits units, char* out) {
  switch (format.type) {
  case GGML_TYPE_Q8_0:
    put_f16(grids->scale, out);
    std::transform(codes, codes + k_block, out,
                   [&](int code) { return static_cast<char>(code + format.lowest_level); });
    break;
  case GGML_TYPE_Q4_K:
  case GGML_TYPE_Q5_K:
    put_grids(grids, units, out);
    if (format.type == GGML_TYPE_Q5_K) {
      put_bits(codes, 256, 4, 1, 32, out);
    }
    put_bits(codes, 256, 0, 4, 32, out);
    break;
  case GGML_TYPE_Q6_K:
    put_bits(codes, 256, 0, 4, 64, out);
    put_bits(codes, 256, 4, 2, 32, out);
    out = std::transform(grids, grids + 16, out,
                         [&](Grid grid) { return static_cast<char>(in_units(grid.scale, units.scale)); });
    put_f16(units.scale, out);
    break;
  default:
    put_f16(grids->scale, out);
    if (format.type == GGML_TYPE_Q5_0) {
      put_bits(codes, k_block, 4, 1, 1, out);
    }
    put_bits(codes, k_block, 0, 4, 16, out);
  }
}

float bits_per_weight(ggml_type type) {
  return 8.F * static_cast<float>(ggml_type_size(type)) / static_cast<float>(ggml_blck_size(type));
}

std::string pack_plainly(Slice<const float> weights, ggml_type type, std::span<const float> importance) {
  const size_t row_bytes = ggml_row_size(type, weights.columns);
  std::string packed(weights.rows * row_bytes, '\0');
  parallel_for((weights.rows + k_rows_per_task - 1) / k_rows_per_task, [&](int64_t task) {
    const Matrix rows = Matrix::copy_of(weights.some_rows(task * k_rows_per_task, k_rows_per_task));
    ggml_quantize_chunk(type, rows.row(0), &packed[task * k_rows_per_task * row_bytes], 0, rows.rows(), rows.columns(),
                        importance.empty() ? nullptr : importance.data());
  });
  return packed;
}

Matrix unpack(std::string_view packed, ggml_type type, int64_t columns) {
  const size_t row_bytes = ggml_row_size(type, columns);
  Matrix weights(static_cast<int64_t>(packed.size() / row_bytes), columns);
  if (type == GGML_TYPE_F32) {
    std::memcpy(weights.row(0), packed.data(), packed.size());
    return weights;
  }
  parallel_for((weights.rows() + k_rows_per_task - 1) / k_rows_per_task, [&](int64_t task) {
    const auto rows = weights.all().some_rows(task * k_rows_per_task, k_rows_per_task);
    ggml_get_type_traits(type)->to_float(&packed[task * k_rows_per_task * row_bytes], rows.data, rows.rows * columns);
  });
  return weights;
}

} // namespace armdyno
