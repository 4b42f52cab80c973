#pragma once

#include "model/source.hpp"
#include "quantize/recipe.hpp"

#include <string_view>

namespace armdyno {

// What llama-quantize makes of the model under this name (such as "Q4_K_M"), in the cache. "F16" is the model.
std::filesystem::path stock_file(const SourceModel& model, std::string_view type);

// The types that llama-quantize gives each matrix under this name.
Recipe stock_recipe(const SourceModel& model, std::string_view type);

} // namespace armdyno
