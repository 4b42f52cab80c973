#pragma once

#include <string>
#include <string_view>

namespace armdyno {

// Throws an InputError if `bytes` are what a failed clone or download leaves in place of a model's file:
// nothing, a Git LFS pointer or a web page. Calls refuse_piece() first.
void refuse_stand_in(std::string_view bytes, const std::string& source);

// Throws an InputError if `path` is named like a piece of a GGUF that was cut by bytes: model.gguf.part1of2.
void refuse_piece(const std::string& path);

} // namespace armdyno
