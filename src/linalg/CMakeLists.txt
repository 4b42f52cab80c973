find_library(dnnl dnnl REQUIRED)
add_module(linalg armdyno_util ${dnnl} ${CMAKE_DL_LIBS})
target_compile_options(armdyno_linalg PRIVATE ${vector_flags})
