find_library(csv csv REQUIRED)
add_module(workload armdyno_model ${csv} "${engine_dir}/libllama-common.so")
target_include_directories(armdyno_workload SYSTEM PRIVATE "${ARMDYNO_LLAMA_DIR}/common")
