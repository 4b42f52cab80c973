# Compiles the target's sources in each folder as one unit, since most of a file's time goes to the headers that they
# share. So a name that is private to a file must still be its folder's only one.
function(compile_by_folder target)
  get_target_property(sources ${target} SOURCES)
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME folder)
    set_source_files_properties("${source}" PROPERTIES UNITY_GROUP ${folder})
  endforeach()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
endfunction()

# add_module(NAME LIBRARY...): the static library armdyno_NAME, from every source in the calling folder.
function(add_module name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(armdyno_${name} STATIC ${sources})
  target_include_directories(armdyno_${name} PUBLIC "${PROJECT_SOURCE_DIR}/src")
  target_link_libraries(armdyno_${name} PUBLIC ${ARGN})
  enable_warnings(armdyno_${name})
  compile_by_folder(armdyno_${name})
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

# embed_source_key(MODULE SYMBOL PATH...): like embed_file, but the text is a hash of these files and folders. Given
# to a CacheKey, it retires the entries that earlier code made.
function(embed_source_key module symbol)
  set(files)
  foreach(path IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH path NORMALIZE)
    if(IS_DIRECTORY "${path}")
      file(GLOB_RECURSE path CONFIGURE_DEPENDS "${path}/*")
    endif()
    list(APPEND files ${path})
  endforeach()
  set(key "${CMAKE_CURRENT_BINARY_DIR}/${symbol}.txt")
  set(script "${PROJECT_SOURCE_DIR}/cmake/source_key.cmake")
  add_custom_command(OUTPUT "${key}" DEPENDS ${files} "${script}" VERBATIM
    COMMAND "${CMAKE_COMMAND}" "-DFILES=${files}" "-DOUTPUT=${key}" -P "${script}")
  embed_file(${module} ${symbol} "${key}")
endfunction()
