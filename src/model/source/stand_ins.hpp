#pragma once

#include <string>
#include <string_view>

namespace armdyno {

// Throws an InputError if `bytes` are what a failed clone or download leaves in place of a model's file:
// nothing, a Git LFS pointer or a web page.
void refuse_stand_in(std::string_view bytes, const std::string& source);

} // namespace armdyno
