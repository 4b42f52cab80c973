// ggml's KleidiAI kernel table for releases before 1.32: Q4_0 and Q8_0, with dotprod and i8mm.

#include "kleidiai/kernels.h"

#include "kai/kai_common.h"
#include "kai/ukernels/matmul/matmul_clamp_f32_qai8dxp_qsi8cxp/kai_matmul_clamp_f32_qai8dxp1x4_qsi8cxp4x4_1x4_neon_dotprod.h"
#include "kai/ukernels/matmul/matmul_clamp_f32_qai8dxp_qsi8cxp/kai_matmul_clamp_f32_qai8dxp1x8_qsi8cxp4x8_1x4_neon_dotprod.h"
#include "kai/ukernels/matmul/matmul_clamp_f32_qai8dxp_qsi8cxp/kai_matmul_clamp_f32_qai8dxp4x4_qsi8cxp4x4_16x4_neon_dotprod.h"
#include "kai/ukernels/matmul/matmul_clamp_f32_qai8dxp_qsi8cxp/kai_matmul_clamp_f32_qai8dxp4x8_qsi8cxp4x8_16x4_neon_i8mm.h"
#include "kai/ukernels/matmul/matmul_clamp_f32_qsi8d32p_qsi4c32p/kai_matmul_clamp_f32_qsi8d32p1x4_qsi4c32p4x4_1x4_neon_dotprod.h"
#include "kai/ukernels/matmul/matmul_clamp_f32_qsi8d32p_qsi4c32p/kai_matmul_clamp_f32_qsi8d32p1x8_qsi4c32p4x8_1x4x32_neon_dotprod.h"
#include "kai/ukernels/matmul/matmul_clamp_f32_qsi8d32p_qsi4c32p/kai_matmul_clamp_f32_qsi8d32p4x4_qsi4c32p4x4_16x4_neon_dotprod.h"
#include "kai/ukernels/matmul/matmul_clamp_f32_qsi8d32p_qsi4c32p/kai_matmul_clamp_f32_qsi8d32p4x8_qsi4c32p4x8_16x4_neon_i8mm.h"
#include "kai/ukernels/matmul/pack/kai_lhs_quant_pack_qai8dxp_f32.h"
#include "kai/ukernels/matmul/pack/kai_lhs_quant_pack_qsi8d32p_f32.h"
#include "kai/ukernels/matmul/pack/kai_rhs_pack_nxk_qsi4c32pscalef16_qsu4c32s16s0.h"
#include "kai/ukernels/matmul/pack/kai_rhs_pack_nxk_qsi8cxp_qsi8cx_neon.h"

#include <array>
#include <tuple>
#include <type_traits>

namespace {

// ggml always passes a block length, at position `block_at`; the per-row Q8_0 kernels take none.
template <auto function, size_t block_at, typename Signature = decltype(function)> struct Adapter;

template <auto function, size_t block_at, typename Result, typename... Wanted>
struct Adapter<function, block_at, Result (*)(Wanted...)> {
  template <typename... Given> static Result call(Given... given) {
    return forward(std::tuple(given...), std::index_sequence_for<Wanted...>());
  }

  template <typename Given, size_t... index> static Result forward(Given given, std::index_sequence<index...>) {
    constexpr size_t dropped = std::tuple_size_v<Given> - sizeof...(Wanted);
    return function(static_cast<Wanted>(std::get<(index < block_at ? index : index + dropped)>(given))...);
  }
};

#define MATMUL(name)                                                                                                   \
  kernel_info {                                                                                                        \
    kai_get_m_step_matmul_clamp_f32_##name, kai_get_n_step_matmul_clamp_f32_##name,                                    \
        kai_get_mr_matmul_clamp_f32_##name, kai_get_nr_matmul_clamp_f32_##name, kai_get_kr_matmul_clamp_f32_##name,    \
        kai_get_sr_matmul_clamp_f32_##name, kai_get_dst_offset_matmul_clamp_f32_##name,                                \
        Adapter<kai_get_lhs_packed_offset_matmul_clamp_f32_##name, 2>::call,                                           \
        Adapter<kai_get_rhs_packed_offset_matmul_clamp_f32_##name, 2>::call,                                           \
        Adapter<kai_run_matmul_clamp_f32_##name, 3>::call                                                              \
  }

#define ACTIVATIONS(name)                                                                                              \
  lhs_packing_info {                                                                                                   \
    kai_get_lhs_offset_lhs_quant_pack_##name, Adapter<kai_get_lhs_packed_offset_lhs_quant_pack_##name, 2>::call,       \
        Adapter<kai_get_lhs_packed_size_lhs_quant_pack_##name, 2>::call,                                               \
        Adapter<kai_run_lhs_quant_pack_##name, 2>::call                                                                \
  }

void pack_q4(size_t groups, size_t n, size_t k, size_t nr, size_t kr, size_t sr, size_t block, size_t /*stride*/,
             const void* weights, const void* bias, const void* /*scales*/, void* out, size_t extra,
             const void* parameters) {
  Adapter<kai_run_rhs_pack_nxk_qsi4c32pscalef16_qsu4c32s16s0, 0>::call(groups, n, k, nr, kr, sr, block, weights, bias,
                                                                       out, extra, parameters);
}

void pack_q8(size_t groups, size_t n, size_t k, size_t nr, size_t kr, size_t sr, size_t /*block*/, size_t /*stride*/,
             const void* weights, const void* bias, const void* scales, void* out, size_t extra,
             const void* parameters) {
  Adapter<kai_run_rhs_pack_nxk_qsi8cxp_qsi8cx_neon, 0>::call(groups, n, k, nr, kr, sr, weights, bias, scales, out,
                                                             extra, parameters);
}

ggml_kleidiai_kernels q4_kernels(cpu_feature needs, kernel_info gemm, kernel_info gemv) {
  // The "_neon" activation packer of these releases writes another layout.
  const auto activations = ACTIVATIONS(qsi8d32p_f32);
  const auto weights = rhs_packing_info{kai_get_rhs_packed_size_rhs_pack_nxk_qsi4c32pscalef16_qsu4c32s16s0, pack_q4};
  return {gemm, activations, gemv, activations, weights, needs, GGML_TYPE_F32, GGML_TYPE_Q4_0, GGML_TYPE_F32};
}

ggml_kleidiai_kernels q8_kernels(cpu_feature needs, kernel_info gemm, kernel_info gemv) {
  const auto activations = ACTIVATIONS(qai8dxp_f32);
  const auto weights = rhs_packing_info{kai_get_rhs_packed_size_rhs_pack_nxk_qsi8cxp_qsi8cx_neon, pack_q8};
  return {gemm, activations, gemv, activations, weights, needs, GGML_TYPE_F32, GGML_TYPE_Q8_0, GGML_TYPE_F32};
}

ggml_kleidiai_kernels* best_kernels(cpu_feature features, ggml_type weights) {
#ifdef __ARM_FEATURE_MATMUL_INT8
  const cpu_feature allowed = CPU_FEATURE_I8MM | CPU_FEATURE_DOTPROD;
#else
  // Otherwise the dotprod build would credit KleidiAI with what i8mm gains.
  const cpu_feature allowed = CPU_FEATURE_DOTPROD;
#endif
  static std::array table{
      q4_kernels(CPU_FEATURE_I8MM | CPU_FEATURE_DOTPROD, MATMUL(qsi8d32p4x8_qsi4c32p4x8_16x4_neon_i8mm),
                 MATMUL(qsi8d32p1x8_qsi4c32p4x8_1x4x32_neon_dotprod)),
      q4_kernels(CPU_FEATURE_DOTPROD, MATMUL(qsi8d32p4x4_qsi4c32p4x4_16x4_neon_dotprod),
                 MATMUL(qsi8d32p1x4_qsi4c32p4x4_1x4_neon_dotprod)),
      q8_kernels(CPU_FEATURE_I8MM | CPU_FEATURE_DOTPROD, MATMUL(qai8dxp4x8_qsi8cxp4x8_16x4_neon_i8mm),
                 MATMUL(qai8dxp1x8_qsi8cxp4x8_1x4_neon_dotprod)),
      q8_kernels(CPU_FEATURE_DOTPROD, MATMUL(qai8dxp4x4_qsi8cxp4x4_16x4_neon_dotprod),
                 MATMUL(qai8dxp1x4_qsi8cxp4x4_1x4_neon_dotprod)),
  };
  for (auto& entry : table) {
    if (entry.rhs_type == weights && (features & allowed & entry.required_cpu) == entry.required_cpu) {
      return &entry;
    }
  }
  return nullptr;
}

} // namespace

ggml_kleidiai_kernels* ggml_kleidiai_select_kernels(cpu_feature features, const ggml_tensor* product) {
  const bool served = product->op == GGML_OP_MUL_MAT && product->type == GGML_TYPE_F32 && product->src[0] != nullptr &&
                      product->src[1] != nullptr && product->src[1]->type == GGML_TYPE_F32;
  return served ? best_kernels(features, product->src[0]->type) : nullptr;
}

ggml_kleidiai_kernels* ggml_kleidiai_select_kernels_q4_0(cpu_feature features) {
  return best_kernels(features, GGML_TYPE_Q4_0);
}

ggml_kleidiai_kernels* ggml_kleidiai_select_kernels_q8_0(cpu_feature features) {
  return best_kernels(features, GGML_TYPE_Q8_0);
}

ggml_kleidiai_kernels* ggml_kleidiai_select_kernels_f32(cpu_feature /*features*/) {
  return nullptr;
}

ggml_kleidiai_kernels* ggml_kleidiai_select_kernels_q4_k(cpu_feature /*features*/) {
  return nullptr;
}
