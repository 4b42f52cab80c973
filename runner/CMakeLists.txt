file(GLOB sources CONFIGURE_DEPENDS *.cpp "${repository}/src/protocol/*.cpp")
list(FILTER sources EXCLUDE REGEX "multiply_rate")
add_library(runner-core OBJECT ${sources} "${repository}/src/util/json_numbers.cpp")
target_include_directories(runner-core PRIVATE "${repository}/src")
target_include_directories(runner-core SYSTEM PRIVATE "${ARMDYNO_LLAMA_DIR}/include" "${ARMDYNO_LLAMA_DIR}/ggml/include"
                                                      "${ARMDYNO_LLAMA_DIR}/vendor")
target_compile_options(runner-core PRIVATE ${vector_flags})
enable_warnings(runner-core)

# The integer multiply ceiling depends on the instruction set, so it is compiled per variant.
function(add_runner_peak target)
  add_library(${target} OBJECT "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/multiply_rate.cpp")
  target_compile_options(${target} PRIVATE ${ARGN})
  enable_warnings(${target})
endfunction()
