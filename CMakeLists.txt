# The host program. It links the llama.cpp libraries that engine/ leaves in build/lib/armdyno.
cmake_minimum_required(VERSION 4.4)
project(armdyno VERSION 0.1.0 DESCRIPTION "A dynamometer for LLMs on Arm phones" LANGUAGES C CXX)

set(ARMDYNO_LLAMA_DIR "${PROJECT_SOURCE_DIR}/build/deps/llama.cpp" CACHE PATH "A llama.cpp checkout")
option(ARMDYNO_FUZZ "Build the fuzzers instead of the program and its tests" OFF)
set(engine_dir "${PROJECT_SOURCE_DIR}/build/lib/armdyno")

set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_INSTALL_RPATH "$ORIGIN/../lib/armdyno")
include(cmake/compiler.cmake)
include(cmake/modules.cmake)

find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Threads REQUIRED)

add_library(llama INTERFACE)
target_include_directories(llama SYSTEM INTERFACE "${ARMDYNO_LLAMA_DIR}/include" "${ARMDYNO_LLAMA_DIR}/ggml/include")
target_link_libraries(llama INTERFACE "${engine_dir}/libllama.so" "${engine_dir}/libggml.so"
                                      "${engine_dir}/libggml-base.so")

# From the bottom up.
set(modules util linalg cache protocol device model results workload quality quantize measure doctor tune chat ship report)
foreach(module IN LISTS modules)
  add_subdirectory(src/${module})
endforeach()

if(ARMDYNO_FUZZ)
  add_subdirectory(tests/fuzz)
else()
  add_subdirectory(src/cli)
  enable_testing()
  add_subdirectory(tests/unit)
endif()
