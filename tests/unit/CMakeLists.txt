# One program per folder of src/, from the files named test_<folder>_*.cpp.
find_package(GTest REQUIRED)
find_library(rapidcheck rapidcheck REQUIRED)
include(GoogleTest)

add_custom_target(unit-tests)
foreach(module IN LISTS modules)
  file(GLOB sources CONFIGURE_DEPENDS test_${module}_*.cpp)
  if(NOT sources)
    continue()
  endif()
  add_executable(unit-${module} EXCLUDE_FROM_ALL ${sources})
  target_link_libraries(unit-${module} PRIVATE armdyno_${module} GTest::gtest_main GTest::gmock ${rapidcheck})
  target_include_directories(unit-${module} PRIVATE "${PROJECT_SOURCE_DIR}/tests")
  target_compile_options(unit-${module} PRIVATE -O0)
  enable_warnings(unit-${module})
  compile_by_folder(unit-${module})
  # Beside the program, so that both find the engine the same way.
  set_target_properties(unit-${module} PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_SOURCE_DIR}/build/tests")
  gtest_discover_tests(unit-${module} DISCOVERY_MODE PRE_TEST WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
                       PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1")
  add_dependencies(unit-tests unit-${module})
endforeach()
# Its subjects are stock files.
target_link_libraries(unit-quality PRIVATE armdyno_quantize)

add_library(simulated-phone STATIC EXCLUDE_FROM_ALL ../support/simulated_phone.cpp)
target_include_directories(simulated-phone PUBLIC "${PROJECT_SOURCE_DIR}/tests")
target_link_libraries(simulated-phone PUBLIC armdyno_tune)
enable_warnings(simulated-phone)
target_link_libraries(unit-tune PRIVATE simulated-phone)

add_executable(simulate-search EXCLUDE_FROM_ALL "${PROJECT_SOURCE_DIR}/bench/simulate_search.cpp")
target_link_libraries(simulate-search PRIVATE simulated-phone)
set_target_properties(simulate-search PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_SOURCE_DIR}/build/tests")
enable_warnings(simulate-search)
