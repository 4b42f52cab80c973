#include "model/hub/settings.hpp"

#include "util/error.hpp"
#include "util/file.hpp"
#include "util/paths.hpp"
#include "util/text.hpp"

#include <algorithm>

namespace armdyno {
namespace {

// Dockerfiles and .env files leave a "~" unexpanded.
std::optional<fs::path> path_variable(const char* name) {
  const auto path = environment(name);
  if (!path) {
    return std::nullopt;
  }
  return fs::absolute(path->starts_with("~/") ? environment("HOME").value_or("~") + path->substr(1) : *path);
}

Seconds duration_variable(const char* name, Seconds fallback) {
  const double seconds = parse_number<double>(environment(name).value_or("")).value_or(0);
  return seconds > 0 ? Seconds(seconds) : fallback;
}

fs::path hub_home() {
  const auto chosen = path_variable("HF_HOME");
  return chosen ? *chosen : user_cache_dir() / "huggingface";
}

} // namespace

std::string hub_endpoint() {
  std::string endpoint(trim(environment("HF_ENDPOINT").value_or("https://huggingface.co")));
  endpoint.erase(endpoint.find_last_not_of('/') + 1);
  return endpoint;
}

fs::path hub_cache() {
  for (const char* name : {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}) {
    if (const auto chosen = path_variable(name)) {
      return *chosen;
    }
  }
  return hub_home() / "hub";
}

bool hub_is_offline() {
  const std::string value = lowercase(trim(environment("HF_HUB_OFFLINE").value_or("")));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

std::string hub_token() {
  const fs::path file = path_variable("HF_TOKEN_PATH").value_or(hub_home() / "token");
  const auto variable = environment("HF_TOKEN");
  std::string token = variable.value_or("");
  if (std::error_code unreadable; !variable && fs::is_regular_file(file, unreadable)) {
    token = replace_all(read_file(file), "\xEF\xBB\xBF", "");
  }
  token = std::string(trim(token));
  if (!std::ranges::all_of(token, [](char letter) { return letter > ' ' && letter <= '~'; })) {
    throw InputError(fmt::format("{} holds more than a token", variable ? "HF_TOKEN" : file.string()),
                     "Put only the token there, as UTF-8. https://huggingface.co/settings/tokens issues them.");
  }
  return token;
}

Seconds hub_stall_limit() {
  return duration_variable("HF_HUB_DOWNLOAD_TIMEOUT", Seconds(20));
}

Seconds hub_update_check_limit() {
  return duration_variable("HF_HUB_ETAG_TIMEOUT", Seconds(1.5));
}

} // namespace armdyno
