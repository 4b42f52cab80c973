# Stock llama.cpp for one toolchain: a static runner and llama-server per CPU variant and, for this
# machine, the shared libraries that the host program loads and llama.cpp's own tools as peers.
cmake_minimum_required(VERSION 4.4)
project(armdyno_engine C CXX ASM)

cmake_path(GET CMAKE_CURRENT_SOURCE_DIR PARENT_PATH repository)
set(ARMDYNO_LLAMA_DIR "${repository}/build/deps/llama.cpp" CACHE PATH "A llama.cpp checkout")
set(ARMDYNO_KLEIDIAI_DIR "${repository}/build/deps/kleidiai" CACHE PATH "KleidiAI's source")
include("${repository}/cmake/compiler.cmake")

if(EXISTS "${ARMDYNO_LLAMA_DIR}/pinned-commit.txt")
  file(STRINGS "${ARMDYNO_LLAMA_DIR}/pinned-commit.txt" LLAMA_BUILD_COMMIT)
  set(LLAMA_BUILD_NUMBER 0)
  # Or ggml would take our commit for its own, and be compiled again after each.
  set(ENV{GIT_CEILING_DIRECTORIES} "${repository}/build")
endif()

set(on_host ON)
if(ARMDYNO_FOR_PHONE)
  set(on_host OFF)
endif()
foreach(option BUILD_SHARED_LIBS GGML_BACKEND_DL)
  set(${option} ${on_host} CACHE BOOL "" FORCE)
endforeach()
foreach(option LLAMA_BUILD_COMMON LLAMA_BUILD_TOOLS LLAMA_BUILD_SERVER)
  set(${option} ON CACHE BOOL "" FORCE)
endforeach()
# Upstream's own ggml-cpu stays the plain variant; variants.cmake derives the others from it.
foreach(option GGML_NATIVE GGML_OPENMP GGML_CCACHE GGML_SSE42 GGML_AVX GGML_AVX2 GGML_BMI2 GGML_FMA GGML_F16C
               LLAMA_BUILD_UI LLAMA_USE_PREBUILT_UI LLAMA_OPENSSL LLAMA_SUBPROCESS LLAMA_ALL_WARNINGS)
  set(${option} OFF CACHE BOOL "" FORCE)
endforeach()
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_INSTALL_RPATH "$ORIGIN")
add_subdirectory("${ARMDYNO_LLAMA_DIR}" llama.cpp EXCLUDE_FROM_ALL SYSTEM)

# Nothing in these runs per token, and -O1 halves their build time.
set(server_parts llama-server llama-server-impl server-context llama-ui cpp-httplib mtmd vendor-hash
                 llama-common llama-common-base)
foreach(part IN LISTS server_parts)
  target_compile_options(${part} PRIVATE -O1)
endforeach()

# Compiling these together saves minutes. Another llama.cpp's files may have names that clash.
function(compile_together target pattern)
  get_target_property(sources ${target} SOURCES)
  get_target_property(folder ${target} SOURCE_DIR)
  list(FILTER sources INCLUDE REGEX "(${pattern}).*\\.cpp$")
  list(TRANSFORM sources PREPEND "${folder}/" REGEX "^[^/]")
  string(MAKE_C_IDENTIFIER "${pattern}" group)
  set_source_files_properties(${sources} TARGET_DIRECTORY ${target} PROPERTIES UNITY_GROUP ${group})
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
endfunction()
if(EXISTS "${ARMDYNO_LLAMA_DIR}/pinned-commit.txt")
  compile_together(llama-common "parsers/|^(chat-|peg-)")
  compile_together(llama-common "^(common|console|debug|fit|file|imatrix|log|ngram|reasoning|sampling|speculative|trie)")
  compile_together(llama-common "^(arg|download|hf-cache|preset)")
  compile_together(server-context "^server-")
  compile_together(llama-server-impl "^server")
endif()

include(variants.cmake)

if(on_host AND CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  # The phone's runners and servers are this machine's too.
  add_builds(arm64 MODULES_ONLY)
else()
  add_subdirectory("${repository}/runner" runner)
  if(on_host)
    add_builds(x86_64)
  else()
    include(kleidiai.cmake)
    add_builds(arm64)
  endif()
endif()

if(on_host)
  add_custom_target(peers ALL DEPENDS llama-bench llama-perplexity llama-quantize llama-imatrix llama-tokenize)
  set_target_properties(llama ggml PROPERTIES PUBLIC_HEADER "")
  install(TARGETS llama llama-common ggml ggml-base ggml-cpu LIBRARY DESTINATION lib/armdyno)
  file(CONFIGURE OUTPUT llama-version.txt CONTENT "${LLAMA_BUILD_COMMIT}")
  install(FILES "${CMAKE_CURRENT_BINARY_DIR}/llama-version.txt" DESTINATION lib/armdyno)
endif()
