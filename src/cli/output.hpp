#pragma once

#include "util/error.hpp"

namespace armdyno::cli {

void want_json();

// Prints the cause and the remedy, also as the JSON document if one is still owed. Returns the exit code.
int report_failure(const Error& error);

} // namespace armdyno::cli
