#pragma once

#include "model/gguf/info.hpp"

#include <ggml.h>

#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace armdyno {

// The type of each matrix, by tensor name; other tensors stay as they are. Naming "output.weight" for a model
// whose head is tied to its embedding writes the head separately.
using Recipe = std::map<std::string, ggml_type>;

// As in "181 matrices in IQ4_NL, 31 in Q8_0".
std::string describe_recipe(const Recipe& recipe);

// The N of "blk.N.attn_q.weight"; empty for a tensor outside the layers.
std::optional<int> layer_of(std::string_view tensor);

} // namespace armdyno
