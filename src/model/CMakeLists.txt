find_package(CURL 7.87 REQUIRED)
find_library(sentencepiece sentencepiece REQUIRED)
add_module(model armdyno_cache llama CURL::libcurl ${sentencepiece})
