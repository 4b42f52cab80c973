#pragma once

#include <optional>
#include <string>

namespace armdyno {

struct HubAddress {
  std::string repository; // org/name
  std::string revision = "main";
  std::string folder; // inside the repository; empty for its top
  std::string gguf;   // a file in that folder, if the address names a GGUF

  bool operator==(const HubAddress&) const = default;
};

// Reads org/name[@revision], or the URL of a repository, folder or file at huggingface.co or `endpoint`.
// Empty if `text` looks like neither. A URL of anything else is an InputError.
std::optional<HubAddress> parse_hub_address(std::string_view text, const std::string& endpoint);

} // namespace armdyno
