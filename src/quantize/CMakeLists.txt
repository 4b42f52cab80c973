find_library(dnnl dnnl REQUIRED)
add_module(quantize armdyno_model ${dnnl} ${CMAKE_DL_LIBS})
# For "#pragma omp simd" and vector square roots. No OpenMP threads are used.
target_compile_options(armdyno_quantize PRIVATE -fopenmp-simd -fno-math-errno -Wno-pass-failed)
