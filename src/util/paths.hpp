#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace armdyno {

// Empty if the variable is unset or empty.
std::optional<std::string> environment(const char* name);

// XDG_CACHE_HOME, else ~/.cache.
std::filesystem::path user_cache_dir();

// ARMDYNO_CACHE, else armdyno under user_cache_dir(). Everything in it can be made again. Once asked for, it is safe
// from `armdyno clean` until this process ends.
std::filesystem::path cache_dir();

// lib/armdyno beside the folder that holds this program: llama.cpp's libraries, and builds/<name>/.
std::filesystem::path engine_dir();

} // namespace armdyno
