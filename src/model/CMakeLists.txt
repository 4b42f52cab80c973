find_package(CURL 7.87 REQUIRED)
find_library(sentencepiece sentencepiece REQUIRED)
add_module(model armdyno_cache llama CURL::libcurl ${sentencepiece})
embed_file(model run_converter convert/run_converter.py)
