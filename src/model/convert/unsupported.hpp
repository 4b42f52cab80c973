#pragma once

#include "util/error.hpp"

namespace armdyno {

// A sound model that armdyno's own converter does not handle. what() says why, as in "it is a Phi3ForCausalLM".
struct Unsupported : InputError {
  explicit Unsupported(const std::string& reason) : InputError(reason, "Convert it with llama.cpp's converter.") {}
};

} // namespace armdyno
