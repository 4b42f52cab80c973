find_library(xxhash xxhash REQUIRED)
add_module(cache armdyno_util ${xxhash})
