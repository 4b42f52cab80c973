#include "quality/held_out_text.hpp"

#include "util/text.hpp"

namespace armdyno::assets {
extern const std::string_view k_held_out_brief_prompts, k_held_out_chat_prompts, k_held_out_code, k_held_out_fresh,
    k_held_out_languages, k_held_out_long, k_held_out_prose;
}

namespace armdyno::held_out {
namespace {

// A line with only "%" divides them.
std::vector<std::string_view> passages(std::string_view text) {
  constexpr std::string_view divider = "\n%\n";
  std::vector<std::string_view> all;
  for (size_t end = text.find(divider); end != std::string_view::npos; end = text.find(divider)) {
    all.push_back(text.substr(0, end));
    text.remove_prefix(end + divider.size());
  }
  all.push_back(trim(text));
  return all;
}

} // namespace

Texts chat_prompts() {
  static const auto texts = lines(trim(assets::k_held_out_chat_prompts));
  return texts;
}

Texts brief_prompts() {
  static const auto texts = lines(trim(assets::k_held_out_brief_prompts));
  return texts;
}

Texts prose() {
  static const auto texts = passages(assets::k_held_out_prose);
  return texts;
}

Texts fresh_prose() {
  static const auto texts = passages(assets::k_held_out_fresh);
  return texts;
}

Texts code() {
  static const auto texts = passages(assets::k_held_out_code);
  return texts;
}

Texts other_languages() {
  static const auto texts = passages(assets::k_held_out_languages);
  return texts;
}

std::string_view long_text() {
  return assets::k_held_out_long;
}

} // namespace armdyno::held_out
