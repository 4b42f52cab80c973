#include "util/version.hpp"

#include "util/file.hpp"
#include "util/paths.hpp"

namespace armdyno {

const Versions& versions() {
  const auto read = [](const char* name) {
    const auto path = engine_dir() / name;
    return fs::exists(path) ? read_file(path) : "not built";
  };
  static const Versions known{ARMDYNO_VERSION, read("llama-version.txt"), read("kleidiai-version.txt")};
  return known;
}

} // namespace armdyno
