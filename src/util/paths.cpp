#include "util/paths.hpp"

#include "util/error.hpp"

#include <boost/dll/runtime_symbol_info.hpp>

#include <cstdlib>

namespace armdyno {

std::optional<std::string> environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? std::optional<std::string>(value) : std::nullopt;
}

std::filesystem::path user_cache_dir() {
  if (const auto cache = environment("XDG_CACHE_HOME")) {
    return std::filesystem::absolute(*cache);
  }
  if (const auto home = environment("HOME")) {
    return std::filesystem::absolute(*home) / ".cache";
  }
  throw InputError("neither HOME nor XDG_CACHE_HOME is set", "Set one of them to a folder that you can write to.");
}

std::filesystem::path engine_dir() {
  static const auto dir = boost::dll::program_location().parent_path().parent_path() / "lib" / "armdyno";
  return dir;
}

} // namespace armdyno
