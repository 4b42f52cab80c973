#pragma once

#include <ggml.h>

#include <map>
#include <string>

namespace armdyno {

// The type of each matrix, by tensor name; other tensors stay as they are. Naming "output.weight" for a model
// whose head is tied to its embedding writes the head separately.
using Recipe = std::map<std::string, ggml_type>;

} // namespace armdyno
