add_module(measure armdyno_quality)
embed_source_key(measure k_kernel_timing_sources bench.cpp ../../runner/kernel.cpp ../../runner/graph.cpp)
embed_source_key(measure k_answer_sources script.cpp ../workload/reply.cpp)
