find_package(CLI11 REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(armdyno ${sources})
target_link_libraries(armdyno PRIVATE armdyno_report armdyno_ship armdyno_chat armdyno_tune armdyno_doctor CLI11::CLI11)
enable_warnings(armdyno)
compile_by_folder(armdyno)
set_target_properties(armdyno PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_SOURCE_DIR}/build/bin"
                                         BUILD_WITH_INSTALL_RPATH ON)
