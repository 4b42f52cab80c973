#pragma once

#include <string>

namespace armdyno {

// Lines of block characters for a terminal. They draw the light parts, as a dark background needs.
std::string qr_code(const std::string& text);

} // namespace armdyno
