#include "chat/page.hpp"

#include "util/hash.hpp"
#include "util/placeholders.hpp"

#include <fmt/core.h>

namespace armdyno {

namespace assets {
extern const std::string_view k_chat_html, k_chat_style, k_chat_script, k_chat_markdown, k_marked;
}

std::string chat_page() {
  const auto script = fmt::format("{}\n;{}{}", assets::k_marked, assets::k_chat_markdown, assets::k_chat_script);
  return fill_placeholders(
      assets::k_chat_html,
      {{"NONCE", sha256(script)}, {"STYLE", std::string(assets::k_chat_style)}, {"SCRIPT", script}});
}

} // namespace armdyno
