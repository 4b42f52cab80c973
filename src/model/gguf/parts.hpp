#pragma once

#include "model/gguf/header.hpp"

namespace armdyno {

// `name` alone or, if it is like model-00002-of-00003.gguf, the names of all the parts.
std::vector<std::string> gguf_parts(const std::string& name);
// "model" for model.gguf and for model-00001-of-00003.gguf.
std::string gguf_stem(const std::string& name);

// The header of each file. Unless they are all the parts of one model, in order, that is an InputError.
std::vector<GgufHeader> read_parts(const std::vector<std::filesystem::path>& files);

} // namespace armdyno
