#include "report/sections.hpp"
#include "report/wording.hpp"
#include "util/text.hpp"
#include "util/units.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

namespace armdyno::report {
namespace {

Row quality_row(const ModelFile& file, const std::set<std::string>& texts) {
  Row row{{{file.name}, {file.method}, bytes_cell(file.bytes)}};
  if (const auto& quality = file.quality) {
    row.cells.insert(row.cells.end(), {kl_cell(quality->kl), percent_cell(quality->top_token_agreement),
                                       quality->perplexity > 0 ? number_cell(quality->perplexity) : Cell()});
    for (const auto& text : texts) {
      const auto found = quality->kl_by_text.find(text);
      row.cells.push_back(found == quality->kl_by_text.end() ? Cell() : kl_cell(found->second));
    }
  }
  return row;
}

// "blk.3.attn_q.weight" is attn_q of layer 3.
std::pair<std::string, std::optional<int>> kind_and_layer(std::string_view name) {
  if (name.ends_with(".weight")) {
    name.remove_suffix(std::string_view(".weight").size());
  }
  const auto parts = split(name, '.');
  const auto layer = parts.size() > 2 && parts[0] == "blk" ? parse_number<int>(parts[1]) : std::nullopt;
  return {std::string(layer ? name.substr(parts[2].data() - name.data()) : name), layer};
}

std::string types_of(const Recipe& recipe, const Recipe::Kind& kind) {
  std::map<size_t, std::vector<int>> layers;
  for (const auto& tensor : kind.tensors) {
    layers[tensor.type].push_back(tensor.layer.value_or(0));
  }
  std::vector<std::string> parts;
  parts.reserve(layers.size());
  for (const auto& [type, numbers] : layers) {
    parts.push_back(recipe.types[type] + (layers.size() > 1 ? " in " + ranges_text(numbers) : ""));
  }
  return join(parts, "; ");
}

} // namespace

Section quality_section(const Run& run) {
  Section section{"quality", "Quality of each file"};
  if (std::ranges::none_of(run.files, [](const ModelFile& file) { return file.quality.has_value(); })) {
    section.insights = {"Quality is unmeasured: no file was compared with an original model."};
    return section;
  }
  std::set<std::string> texts;
  for (const auto& file : run.files) {
    for (const auto& [text, kl] : file.quality.value_or(Quality()).kl_by_text) {
      texts.insert(text);
    }
  }
  auto& [columns, rows] = section.table;
  columns = {{"File"}, {"Method"}};
  for (const char* title : {"Size", "KL", "Same next token", "Perplexity"}) {
    columns.push_back({title, Align::right});
  }
  for (const auto& text : texts) {
    columns.push_back({"KL " + text, Align::right});
  }
  const auto* recommendation = final_recommendation(run);
  for (const auto& file : run.files) {
    rows.push_back(quality_row(file, texts));
    rows.back().cells.resize(columns.size());
    if (recommendation != nullptr && file.name == recommendation->model) {
      rows.back().tone = Tone::pick;
      if (file.quality && file.method != "original") {
        section.insights.push_back(fmt::format("The pick predicts the same next token as the original {} of the time.",
                                               percent(file.quality->top_token_agreement)));
      }
    }
  }
  section.note =
      "Measured on held-out text with the host's kernels. The budget applies to the worst KL of prose, chat and your "
      "own prompts, and through the device's own kernels where a trial was scored there.";
  return section;
}

Section recipe_section(const ModelFile& file) {
  std::map<std::string, double> bytes;
  double total = 0;
  for (const auto& tensor : file.tensors) {
    bytes[tensor.type] += static_cast<double>(tensor.bytes);
    total += static_cast<double>(tensor.bytes);
  }
  std::vector<std::pair<std::string, double>> by_size(bytes.begin(), bytes.end());
  std::ranges::sort(by_size, {}, [](const auto& type) { return std::pair(-type.second, type.first); });
  Recipe recipe;
  std::map<std::string, size_t> type_index;
  std::vector<std::string> shares;
  for (const auto& [type, size] : by_size) {
    type_index[type] = recipe.types.size();
    recipe.types.push_back(type);
    shares.push_back(fmt::format("{} {}", percent(size / std::max(total, 1.0)), type));
  }

  std::map<std::pair<bool, std::string>, std::vector<Recipe::Tensor>> kinds; // those outside the layers first
  for (const auto& tensor : file.tensors) {
    const auto [kind, layer] = kind_and_layer(tensor.name);
    kinds[{layer.has_value(), kind}].push_back({tensor.name, layer, type_index[tensor.type]});
  }
  Section section{"recipe", "The recipe", {fmt::format("By bytes, the matrices are {}.", listed(shares))}};
  section.table.columns = {{"Tensor"}, {"Type, by layer"}};
  for (auto& [key, tensors] : kinds) {
    std::ranges::sort(tensors, {}, &Recipe::Tensor::layer);
    recipe.kinds.push_back({key.second, std::move(tensors)});
    section.table.rows.push_back({{{key.second}, {types_of(recipe, recipe.kinds.back())}}});
  }
  section.charts = {std::move(recipe)};
  section.note = "The type of each matrix in model.gguf, from the first layer to the last.";
  return section;
}

Section answers_section(const Recommendation& recommendation) {
  Section section{"answers", "Answers beside the original's"};
  section.answers = recommendation.answers;
  section.note = "Both always take the likeliest token, so one different choice changes all that follows.";
  if (const auto& agreement = recommendation.agreement) {
    section.insights = {
        fmt::format("The answer differs for {} of the {} that judged; those with other tool calls come first.",
                    section.answers.size(), counted(agreement->requests, "request"))};
    return section;
  }
  size_t shared_words = 0;
  for (const auto& answer : section.answers) {
    const auto original = words(answer.original);
    const auto quantized = words(answer.quantized);
    shared_words += std::ranges::mismatch(original, quantized).in1 - original.begin();
  }
  section.insights = {fmt::format("On average, both models begin with the same {}.",
                                  counted(shared_words / section.answers.size(), "word"))};
  return section;
}

} // namespace armdyno::report
