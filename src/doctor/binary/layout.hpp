#pragma once

#include "doctor/app.hpp"

// What the paths in an archive or folder say, by Android's conventions.
namespace armdyno::doctor {

std::string file_name(std::string_view path);
bool has_library_name(std::string_view path);
// Whether a library or symbol is named as those of ggml, llama.cpp and their wrappers are.
bool has_engine_name(std::string_view name);

// The folder that a file is in, if that names an ABI, such as arm64-v8a. Otherwise empty.
std::string abi_of(std::string_view path);

// The app that `files` make up, with no library in it yet. `code` are those of them that are, or are named as, code.
App outline_app(const std::vector<std::string>& files, const std::vector<std::string>& code);
// Only the best ABI is read, as a phone installs only one.
bool is_to_be_read(std::string_view path, const App& outline);

} // namespace armdyno::doctor
