#include "linalg/products.hpp"

#include "util/parallel.hpp"

#include <oneapi/dnnl/dnnl.hpp>

#include <dlfcn.h>

namespace armdyno {
namespace {

constexpr int64_t k_tile = 512;

// Our own threads share the work out, so oneDNN's OpenMP runtime, whichever it is, must start none.
void keep_to_this_thread() {
  static const auto set_threads = reinterpret_cast<void (*)(int)>(dlsym(RTLD_DEFAULT, "omp_set_num_threads"));
  if (set_threads != nullptr) {
    set_threads(1);
  }
}

bool multiplies_brief_floats() {
  static const bool answer = [] {
    const auto needed = static_cast<unsigned>(dnnl_cpu_isa_avx512_core_bf16);
    return (static_cast<unsigned>(dnnl_get_effective_cpu_isa()) & needed) == needed;
  }();
  return answer;
}

template <typename T> bool is_transposed(Slice<T> slice) {
  return slice.column_step != 1;
}

template <typename T> dnnl::memory as_memory(Slice<T> slice, const dnnl::engine& engine) {
  const auto type = sizeof(T) == sizeof(float) ? dnnl::memory::data_type::f32 : dnnl::memory::data_type::bf16;
  return {{{slice.rows, slice.columns}, type, {slice.row_step, slice.column_step}},
          engine,
          const_cast<std::remove_const_t<T>*>(slice.data)};
}

void multiply_widened(Slice<const Brief> left, Slice<const Brief> right, Slice<float> out) {
  const auto widen = [](Slice<const Brief> slice, Matrix& storage) {
    storage = widened(is_transposed(slice) ? slice.transposed() : slice);
    return is_transposed(slice) ? storage.all().transposed() : storage.all();
  };
  Matrix left_part;
  Matrix right_part;
  for (int64_t first = 0; first < left.columns; first += k_tile) {
    const auto wide_left = widen(left.some_columns(first, k_tile), left_part);
    for (int64_t column = 0; column < out.columns; column += k_tile) {
      multiply(wide_left, widen(right.some_rows(first, k_tile).some_columns(column, k_tile), right_part),
               out.some_columns(column, k_tile), first == 0 ? Into::replace : Into::add);
    }
  }
}

int64_t tile_count(int64_t length, int64_t tile) {
  return (length + tile - 1) / tile;
}

// Equal tiles of at most `most`, in whole cache lines.
int64_t even_tile(int64_t length, int64_t most) {
  return tile_count(tile_count(length, tile_count(length, most)), 32) * 32;
}

template <typename T> Matrix tiled_product(Slice<const T> left, Slice<const T> right) {
  Matrix out(left.rows, right.columns);
  const int64_t height = even_tile(out.rows(), k_tile);
  const int64_t width = even_tile(out.columns(), 2 * k_tile);
  const int64_t across = tile_count(out.columns(), width);
  parallel_for(tile_count(out.rows(), height) * across, [&](int64_t tile) {
    const int64_t row = tile / across * height;
    const int64_t column = tile % across * width;
    multiply(left.some_rows(row, height), right.some_columns(column, width),
             out.all().some_rows(row, height).some_columns(column, width));
  });
  return out;
}

} // namespace

void multiply(Slice<const float> left, Slice<const float> right, Slice<float> out, Into into, float factor) {
  keep_to_this_thread();
  const auto layout = [](Slice<const float> slice) { return is_transposed(slice) ? 'T' : 'N'; };
  const auto step = [](Slice<const float> slice) {
    return is_transposed(slice) ? slice.column_step : std::max(slice.row_step, slice.columns);
  };
  dnnl::error::wrap_c_api(dnnl_sgemm(layout(left), layout(right), out.rows, out.columns, left.columns, factor,
                                     left.data, step(left), right.data, step(right), into == Into::add ? 1 : 0,
                                     out.data, out.row_step),
                          "oneDNN cannot multiply two matrices");
}

void multiply(Slice<const Brief> left, Slice<const Brief> right, Slice<float> out) {
  keep_to_this_thread();
  if (!multiplies_brief_floats()) {
    multiply_widened(left, right, out);
    return;
  }
  static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  const auto a = as_memory(left, engine);
  const auto b = as_memory(right, engine);
  const auto c = as_memory(out, engine);
#if DNNL_VERSION_MAJOR >= 3
  const dnnl::matmul::primitive_desc plan(engine, a.get_desc(), b.get_desc(), c.get_desc());
#else
  const dnnl::matmul::primitive_desc plan({a.get_desc(), b.get_desc(), c.get_desc()}, engine);
#endif
  dnnl::stream stream(engine);
  dnnl::matmul(plan).execute(stream, {{DNNL_ARG_SRC, a}, {DNNL_ARG_WEIGHTS, b}, {DNNL_ARG_DST, c}});
  stream.wait();
}

Matrix product(Slice<const float> left, Slice<const float> right) {
  return tiled_product(left, right);
}

Matrix product(Slice<const Brief> left, Slice<const Brief> right) {
  return tiled_product(left, right);
}

Matrix gram(Slice<const Brief> samples) {
  const int64_t size = samples.columns;
  const int64_t tile = even_tile(size, size > 4 * k_tile ? k_tile : k_tile / 2);
  const int64_t across = tile_count(size, tile);
  Matrix out(size, size);
  parallel_for(across * across, [&](int64_t index) {
    const int64_t top = index / across * tile;
    const int64_t left = index % across * tile;
    if (left > top) {
      return;
    }
    const auto part = out.all().some_rows(top, tile).some_columns(left, tile);
    multiply(samples.some_columns(top, tile).transposed(), samples.some_columns(left, tile), part);
    for (int64_t column = 0; left < top && column < part.columns; ++column) {
      for (int64_t row = 0; row < part.rows; ++row) {
        out.row(left + column)[top + row] = part.row(row)[column];
      }
    }
  });
  return out;
}

} // namespace armdyno
