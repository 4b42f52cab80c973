# Only ggml-cpu is compiled per variant; every other object is compiled once and linked again.

set(ggml_dir "${ARMDYNO_LLAMA_DIR}/ggml/src")

# An object library of some of ggml-cpu's sources, compiled as upstream would with extra flags.
function(add_ggml_cpu_objects target)
  cmake_parse_arguments(arg "" "" "SOURCES;FLAGS" ${ARGN})
  list(TRANSFORM arg_SOURCES PREPEND "${ggml_dir}/" REGEX "^ggml")
  add_library(${target} OBJECT ${arg_SOURCES})
  target_include_directories(${target} PRIVATE $<TARGET_PROPERTY:ggml-cpu,INCLUDE_DIRECTORIES>)
  target_compile_definitions(${target} PRIVATE $<TARGET_PROPERTY:ggml-cpu,COMPILE_DEFINITIONS>)
  target_compile_options(${target} PRIVATE ${arg_FLAGS})
  target_compile_features(${target} PRIVATE c_std_11 cxx_std_17)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ${BUILD_SHARED_LIBS})
endfunction()

# The backend registry with the CPU backend linked in, where the host's loads it at run time.
add_library(static-registry OBJECT "${ggml_dir}/ggml-backend-reg.cpp" "${ggml_dir}/ggml-backend-dl.cpp")
target_include_directories(static-registry PRIVATE "${ggml_dir}/../include")
target_compile_definitions(static-registry PRIVATE GGML_USE_CPU)
target_compile_features(static-registry PRIVATE cxx_std_17)

function(add_static_program build program)
  set(target ${build}-${program})
  list(TRANSFORM ARGN REPLACE ".+" "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE objects)
  add_executable(${target} ${objects} $<TARGET_OBJECTS:llama> $<TARGET_OBJECTS:ggml-base>
                           $<TARGET_OBJECTS:static-registry>)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${program} LINKER_LANGUAGE CXX
                                             RUNTIME_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/builds/${build}")
  # Kernels with 16 KB pages refuse segments aligned to less.
  target_link_options(${target} PRIVATE -static -s -pthread -Wl,--gc-sections -Wl,-z,max-page-size=65536)
  install(PROGRAMS $<TARGET_FILE:${target}> DESTINATION lib/armdyno/builds/${build})
endfunction()

# The runner and the server of one build, from the object libraries that make up its CPU backend.
function(add_programs build)
  add_static_program(${build} armdyno-runner runner-core ${ARGN})
  add_static_program(${build} llama-server ${server_parts} ${ARGN})
endfunction()

# Defines <build>-kernels, <build>-backend (the one file that KleidiAI changes) and <build>-peak.
function(add_variant build)
  cmake_parse_arguments(arg "" "" "FLAGS" ${ARGN})
  get_target_property(sources ggml-cpu SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.(c|cpp)$")
  list(REMOVE_ITEM sources ggml-cpu/ggml-cpu.cpp)
  add_runner_peak(${build}-peak ${arg_FLAGS})
  set_property(GLOBAL PROPERTY ${build}-flags "${arg_FLAGS}")
  if(build MATCHES "plain")
    add_programs(${build} ggml-cpu ${build}-peak)
    return()
  endif()
  add_ggml_cpu_objects(${build}-kernels SOURCES ${sources} FLAGS ${arg_FLAGS})
  add_ggml_cpu_objects(${build}-backend SOURCES ggml-cpu/ggml-cpu.cpp FLAGS ${arg_FLAGS})
  add_programs(${build} ${build}-kernels ${build}-backend ${build}-peak)
endfunction()

# Also links the variant as a module, which ggml picks for the host program if the CPU has the features.
function(add_x86_variant build)
  list(TRANSFORM ARGN PREPEND -DGGML_ OUTPUT_VARIABLE defines)
  string(TOLOWER "${ARGN}" flags)
  list(TRANSFORM flags REPLACE "sse42" "sse4.2")
  list(TRANSFORM flags REPLACE "_" "")
  if(avx512 IN_LIST flags)
    list(REMOVE_ITEM flags avx512)
    list(APPEND flags avx512f avx512cd avx512vl avx512dq avx512bw)
  endif()
  list(TRANSFORM flags PREPEND -m)
  add_variant(${build} FLAGS ${flags} ${defines})
  add_ggml_cpu_objects(${build}-score SOURCES ggml-cpu/arch/x86/cpu-feats.cpp FLAGS ${defines})
  add_library(ggml-cpu-${build} MODULE)
  target_link_libraries(ggml-cpu-${build} PRIVATE ${build}-kernels ${build}-backend ${build}-score ggml-base)
  set_target_properties(ggml-cpu-${build} PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/bin")
  install(TARGETS ggml-cpu-${build} LIBRARY DESTINATION lib/armdyno)
endfunction()
