# An app as a user would write it around a run's ship folder.
cmake_minimum_required(VERSION 3.22)
project(ship_app C CXX)

# A parent at its most harmful: on top of a Debug build, an -O0 that comes after the build type's flags.
add_compile_options(-O0)

include("${SHIP_DIR}/armdyno.cmake")
armdyno_add_llama("${LLAMA_DIR}")

add_executable(app main.c)
target_compile_options(app PRIVATE -Wall -Wextra -Werror)
target_link_libraries(app PRIVATE armdyno::llama)
