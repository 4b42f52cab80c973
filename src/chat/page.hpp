#pragma once

#include <string>

namespace armdyno {

// One self-contained file, the same for every run: the server sends it without asking for the key.
std::string chat_page();

} // namespace armdyno
