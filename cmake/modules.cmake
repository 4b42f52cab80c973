# add_module(NAME LIBRARY...): the static library armdyno_NAME, from every source in the calling folder.
function(add_module name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(armdyno_${name} STATIC ${sources})
  target_include_directories(armdyno_${name} PUBLIC "${PROJECT_SOURCE_DIR}/src")
  target_link_libraries(armdyno_${name} PUBLIC ${ARGN})
  enable_warnings(armdyno_${name})
endfunction()

# embed_file(MODULE SYMBOL FILE): compiles FILE into the module, to be declared there as
#   namespace armdyno::assets { extern const std::string_view SYMBOL; }
function(embed_file module symbol file)
  cmake_path(ABSOLUTE_PATH file)
  set(source "${CMAKE_CURRENT_BINARY_DIR}/${symbol}.cpp")
  set(script "${PROJECT_SOURCE_DIR}/cmake/embed.cmake")
  add_custom_command(OUTPUT "${source}" DEPENDS "${file}" "${script}" VERBATIM
    COMMAND "${CMAKE_COMMAND}" "-DINPUT=${file}" "-DOUTPUT=${source}" "-DSYMBOL=${symbol}" -P "${script}")
  target_sources(armdyno_${module} PRIVATE "${source}")
endfunction()
