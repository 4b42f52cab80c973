#pragma once

#include "util/interrupt.hpp"

#include <filesystem>
#include <string>

namespace armdyno {

// What the HF_* variables say, read as huggingface_hub reads them.

// Without a final slash.
std::string hub_endpoint();
std::filesystem::path hub_cache();
bool hub_is_offline();
// Empty if the user has none. Text that cannot be a token is an InputError, which does not show it.
std::string hub_token();
// How long a transfer may go without a byte.
Seconds hub_stall_limit();
// How long a user with a usable copy waits to hear of a newer one.
Seconds hub_update_check_limit();

} // namespace armdyno
