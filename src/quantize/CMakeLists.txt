add_module(quantize armdyno_quality armdyno_linalg)
target_compile_options(armdyno_quantize PRIVATE ${vector_flags})
