#pragma once

#include <span>
#include <string_view>

// Text that quality is scored on, and that calibration must never see. All of text/ was written for armdyno by a large
// language model; the places, events and figures in it are not meant as facts.
namespace armdyno::held_out {

using Texts = std::span<const std::string_view>;

Texts chat_prompts();
// Those with a reply of a sentence or two, which bring out the stop token.
Texts brief_prompts();
Texts prose();
// Only reported: no choice may depend on it.
Texts fresh_prose();
Texts code();
Texts other_languages();
// One text of over 2,048 tokens, whose end leans on its beginning.
std::string_view long_text();

} // namespace armdyno::held_out
