set(KLEIDIAI_BUILD_TESTS OFF CACHE BOOL "" FORCE)
set(KLEIDIAI_BUILD_BENCHMARK OFF CACHE BOOL "" FORCE)
add_subdirectory("${ARMDYNO_KLEIDIAI_DIR}" kleidiai EXCLUDE_FROM_ALL SYSTEM)
target_compile_options(kleidiai PRIVATE -w)

get_directory_property(kleidiai_version DIRECTORY "${ARMDYNO_KLEIDIAI_DIR}" DEFINITION KleidiAI_VERSION)
file(CONFIGURE OUTPUT kleidiai-version.txt CONTENT "${kleidiai_version}")
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/kleidiai-version.txt" DESTINATION lib/armdyno)

# Upstream's kernel table names kernels that older releases lack.
set(kleidiai_table ggml-cpu/kleidiai/kernels.cpp)
if(kleidiai_version VERSION_LESS 1.32)
  set(kleidiai_table "${CMAKE_CURRENT_SOURCE_DIR}/kleidiai_neon_table.cpp")
endif()

function(add_kleidiai_variant base)
  set(build ${base}-kleidiai)
  get_property(flags GLOBAL PROPERTY ${base}-flags)
  add_ggml_cpu_objects(${build}-backend
    SOURCES ggml-cpu/ggml-cpu.cpp ggml-cpu/kleidiai/kleidiai.cpp ${kleidiai_table}
    FLAGS ${flags} -DGGML_USE_CPU_KLEIDIAI)
  target_link_libraries(${build}-backend PRIVATE kleidiai)
  add_programs(${build} ${base}-kernels ${build}-backend ${base}-peak)
  foreach(program armdyno-runner llama-server)
    target_link_libraries(${build}-${program} PRIVATE kleidiai)
  endforeach()
endfunction()
