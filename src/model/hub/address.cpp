#include "model/hub/address.hpp"

#include "model/hub/http.hpp"
#include "model/source/model_folder.hpp"
#include "util/error.hpp"
#include "util/text.hpp"

#include <algorithm>

namespace armdyno {
namespace {

// The hub forbids "--", which the cache's folder names use for the slash.
bool is_name(std::string_view part) {
  constexpr size_t longest = 96;
  const auto is_allowed = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '-' || letter == '_' || letter == '.';
  };
  return !part.empty() && part.size() <= longest && !part.starts_with('.') && !part.contains("--") &&
         std::ranges::all_of(part, is_allowed);
}

std::optional<HubAddress> parse_id(std::string_view text) {
  const size_t at = text.find('@');
  const auto parts = split(text.substr(0, at), '/');
  if (parts.size() != 2 || !is_name(parts[0]) || !is_name(parts[1]) || parts[1].ends_with(".gguf")) {
    return std::nullopt;
  }
  HubAddress address{.repository = std::string(text.substr(0, at))};
  if (at != std::string_view::npos) {
    address.revision = text.substr(at + 1);
  }
  return is_contained_path(address.revision) ? std::optional(address) : std::nullopt;
}

// What follows the host: org/name, then optionally /tree, /blob or /resolve, a revision and a path.
std::optional<HubAddress> parse_url_path(std::string_view path) {
  std::vector<std::string> parts;
  for (const std::string_view part : split(path.substr(0, path.find_first_of("?#")), '/')) {
    if (!part.empty()) {
      parts.push_back(url_decode(part));
    }
  }
  if (parts.size() < 2 || parts[0] == "datasets" || parts[0] == "spaces" || parts[0] == "collections") {
    return std::nullopt;
  }
  auto address = parse_id(parts[0] + "/" + parts[1]);
  const bool names_file = parts.size() > 4 && (parts[2] == "blob" || parts[2] == "resolve" || parts[2] == "raw");
  const bool names_revision = names_file || (parts.size() > 3 && (parts[2] == "tree" || parts[2] == "commit"));
  if (!address || !names_revision) {
    return address;
  }
  // As in refs/pr/12, when its slashes are not encoded.
  const auto after_revision = parts.begin() + (parts[3] == "refs" && parts.size() >= 6 ? 6 : 4);
  address->revision = join({parts.begin() + 3, after_revision}, "/");
  const fs::path inside = join({after_revision, parts.end()}, "/");
  if (!is_contained_path(address->revision) || (!inside.empty() && !is_contained_path(inside.string()))) {
    return std::nullopt;
  }
  address->folder = names_file ? inside.parent_path() : inside;
  if (names_file && inside.extension() == ".gguf") {
    address->gguf = inside.filename();
  }
  return address;
}

} // namespace

std::optional<HubAddress> parse_hub_address(std::string_view text, const std::string& endpoint) {
  text = trim(text);
  std::vector<std::string> prefixes{endpoint + "/", "hf://"};
  for (const char* scheme : {"https://", "http://", ""}) {
    for (const char* host : {"huggingface.co/", "www.huggingface.co/", "hf.co/"}) {
      prefixes.push_back(std::string(scheme) + host);
    }
  }
  const auto prefix = std::ranges::find_if(prefixes, [&](const std::string& each) { return text.starts_with(each); });
  const bool has_login = text.find(':') < text.rfind('@') && text.contains("@");
  if (prefix == prefixes.end() && !text.contains("://") && !has_login) {
    return parse_id(text.ends_with('/') ? text.substr(0, text.size() - 1) : text);
  }
  auto address = prefix == prefixes.end() ? std::nullopt : parse_url_path(text.substr(prefix->size()));
  if (!address && has_login) {
    throw InputError("the model's address holds a user name or password, which armdyno neither uses nor shows",
                     "Leave them out of the address, and set HF_TOKEN to your token.");
  }
  if (!address) {
    throw InputError(
        fmt::format("{} is not the address of a model on Hugging Face", text.substr(0, text.find_first_of("?#"))),
        "Give one like https://huggingface.co/org/name, set HF_ENDPOINT for a mirror, or download the "
        "model and give its path.");
  }
  return address;
}

} // namespace armdyno
