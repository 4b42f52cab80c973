#include "chat/saved_prefix.hpp"

#include "util/progress.hpp"
#include "util/text.hpp"
#include "util/version.hpp"

#include <algorithm>

namespace armdyno {
namespace {

constexpr Seconds k_patience{300};
constexpr uint64_t k_spare_storage_bytes = 500U << 20U;

std::vector<int> prompt_tokens(DeviceServer& server, const std::string& request) {
  const Json rendered = server.post("/apply-template", request);
  return server.post("/tokenize", json_line({{"content", rendered.at("prompt")}, {"add_special", true}})).at("tokens");
}

// Hybrid and sliding-window models cannot rewind, so the state must end exactly where prompts begin to differ.
std::vector<int> shared_tokens(DeviceServer& server, const SharedPrefix& prefix) {
  const auto requests = prefix.diverging_requests();
  auto tokens = prompt_tokens(server, requests[0]);
  const auto other = prompt_tokens(server, requests[1]);
  tokens.erase(std::ranges::mismatch(tokens, other).in1, tokens.end());
  return tokens;
}

void read_prefix(DeviceServer& server, const std::vector<int>& tokens) {
  Progress progress("Reading the run's system prompt", static_cast<double>(tokens.size()));
  const auto show = [&](const Json& event) {
    if (event.contains("prompt_progress")) {
      progress.set(event["prompt_progress"].value("processed", 0.0));
    }
  };
  server.post("/completion",
              json_line({{"prompt", tokens}, {"n_predict", 0}, {"stream", true}, {"return_progress", true}}), {show});
}

void ask_slot_to(const char* action, DeviceServer& server, const std::string& file) {
  server.post(fmt::format("/slots/0?action={}", action), json_line({{"filename", file}}));
}

} // namespace

SavedPrefix::SavedPrefix(Device device, const std::string& identity)
    : m_device(std::move(device)),
      m_folder(m_device.transport->work_dir() + "/prefixes/" + sha256(identity + versions().llama_cpp).substr(0, 32)) {
  in_folder(":");
}

CommandResult SavedPrefix::in_folder(const std::string& script) const {
  return m_device.transport->shell(fmt::format("mkdir -p {0} && cd {0} || exit\n{1}", shell_quote(m_folder), script),
                                   k_patience);
}

void SavedPrefix::warm_up(DeviceServer& server, const SharedPrefix& prefix) const {
  try {
    const auto tokens = shared_tokens(server, prefix);
    // A template may put the date in the prompt, so the same prefix does not always give the same tokens.
    const auto key = sha256(json_line(tokens)).substr(0, 32);
    if (restore(server, key)) {
      note(fmt::format("Using the run's system prompt: {} tokens, restored from an earlier launch.", tokens.size()));
      return;
    }
    read_prefix(server, tokens);
    note(fmt::format("Using the run's system prompt: {} tokens.", tokens.size()));
    save(server, key);
  } catch (const RequestRefused& refusal) {
    in_folder("rm -f ./*");
    note(fmt::format("The run's system prompt is not kept for the next launch, as {}.", refusal.what()));
  }
}

bool SavedPrefix::restore(DeviceServer& server, const std::string& key) const {
  const auto found = in_folder(fmt::format("sha256sum {}-*", key)).out;
  const auto sum_and_name = words(found);
  if (sum_and_name.size() < 2) {
    return false;
  }
  const auto file = fmt::format("{}-{}", key, sum_and_name[0]);
  if (file != sum_and_name[1]) {
    note("The saved state of the run's system prompt is damaged, so it is made again.");
    return false;
  }
  ask_slot_to("restore", server, file);
  return true;
}

void SavedPrefix::save(DeviceServer& server, const std::string& key) const {
  // The state is part of the server's memory, and so no larger.
  if (const auto free = m_device.facts.free_storage_bytes;
      free && *free < k_spare_storage_bytes + server.memory_bytes().value_or(0)) {
    note(fmt::format("It is not kept for the next launch, as {} is short of storage.", m_device.facts.name));
    return;
  }
  in_folder("rm -f ./*");
  const auto partial = random_hex(8) + ".partial";
  ask_slot_to("save", server, partial);
  in_folder(fmt::format("set -- $(sha256sum {0}) && mv {0} {1}-$1", partial, key));
}

} // namespace armdyno
