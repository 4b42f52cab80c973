if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "armdyno needs GCC 16, and ${CMAKE_CXX_COMPILER} is ${CMAKE_CXX_COMPILER_VERSION}. "
                      "Put a newer gcc and g++ first on PATH, and run `make clean`.")
endif()

option(ARMDYNO_WERROR "Treat compiler warnings in our code as errors" ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

# For "#pragma omp simd", vector square roots and vector choices. No OpenMP threads are used.
set(vector_flags -fopenmp-simd -fno-math-errno -fno-trapping-math
                 $<IF:$<CXX_COMPILER_ID:GNU>,-O3,-Wno-pass-failed>)

function(enable_warnings target)
  target_compile_features(${target} PRIVATE cxx_std_23)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wshadow -Wno-missing-field-initializers)
  set_target_properties(${target} PROPERTIES COMPILE_WARNING_AS_ERROR ${ARMDYNO_WERROR})
endfunction()
