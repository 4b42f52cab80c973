#pragma once

#include <string>

namespace armdyno {

// Of this program, and of what its engine was built from.
struct Versions {
  std::string armdyno;
  std::string llama_cpp;
  std::string kleidiai;
};

const Versions& versions();

} // namespace armdyno
