option(ARMDYNO_WERROR "Treat compiler warnings in our code as errors" ON)

# For "#pragma omp simd" and vector square roots. No OpenMP threads are used.
set(vector_flags -fopenmp-simd -fno-math-errno -Wno-pass-failed)

function(enable_warnings target)
  target_compile_features(${target} PRIVATE cxx_std_20)
  # Clang 19 reports libstdc++ 12's own stable_sort as a deprecated use.
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wshadow -Wno-missing-field-initializers
                                           -Wno-deprecated-declarations
                                           $<$<BOOL:${ARMDYNO_WERROR}>:-Werror>)
endfunction()
