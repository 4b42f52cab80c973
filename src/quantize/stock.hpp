#pragma once

#include "model/source/source.hpp"
#include "quantize/recipe.hpp"

#include <llama.h>

#include <functional>
#include <string_view>
#include <vector>

namespace armdyno {

// The names that `type` can take here, in upper or lower case. Any other is an InputError.
std::vector<std::string> stock_types();
llama_ftype stock_file_type(std::string_view type);

// By tensor, the mean square of each channel of its input.
using Imatrix = std::map<std::string, std::vector<float>>;
struct ImatrixSource {
  std::string key; // changes with the imatrix
  std::function<Imatrix()> measure = [] { return Imatrix(); };
};

// What llama-quantize makes of the model under this name (such as "Q4_K_M"), in the cache. The model's own type
// gives the model itself.
std::filesystem::path stock_file(const SourceModel& model, std::string_view type, const ImatrixSource& imatrix = {});

// The types that llama-quantize gives each matrix under this name. Reads no weights.
Recipe stock_recipe(const SourceModel& model, std::string_view type);

// Whether llama.cpp would load this model with its tied head written as a matrix of its own. Not every architecture
// does.
bool takes_separate_head(const SourceModel& model);

} // namespace armdyno
