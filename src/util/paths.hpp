#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace armdyno {

// Empty if the variable is unset or empty.
std::optional<std::string> environment(const char* name);

// XDG_CACHE_HOME, else ~/.cache.
std::filesystem::path user_cache_dir();

// lib/armdyno beside the folder that holds this program: llama.cpp's libraries, and builds/<name>/.
std::filesystem::path engine_dir();

} // namespace armdyno
