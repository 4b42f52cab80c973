#pragma once

#include "device/facts/facts.hpp"

#include <filesystem>
#include <string>
#include <vector>

namespace armdyno {

// llama.rn builds its Arm libraries without +fp16 and without llamafile.
enum class Flags { usual, llama_rn };

// One compiled variant of stock llama.cpp, as engine/builds.json lists them.
struct Build {
  std::string name;
  std::string arch;
  std::vector<std::string> features; // what the CPU must have
  bool kleidiai = false;
  std::string base;                       // the build that this one adds one thing to; empty for plain ones
  std::vector<std::string> cmake_options; // what gives the same build of llama.cpp, such as "GGML_NATIVE=OFF"
  Flags flags = Flags::usual;

  std::filesystem::path runner() const; // on this machine, under engine_dir()
  std::filesystem::path server() const;
};

const std::vector<Build>& all_builds();
// Those with these flags that the CPU can run, each after the one it builds on.
std::vector<std::string> runnable_builds(const DeviceFacts& facts, Flags flags);
// Throws InputError for an unknown name.
const Build& find_build(std::string_view name);
// Throws InputError, listing the usable ones, unless the device can run it.
const Build& usable_build(const DeviceFacts& facts, std::string_view name);
// The usable build with the most instructions and no KleidiAI.
const Build& widest_build(const DeviceFacts& facts);

} // namespace armdyno
