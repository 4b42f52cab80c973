add_module(protocol armdyno_util llama)
target_compile_options(armdyno_protocol PRIVATE ${vector_flags})
