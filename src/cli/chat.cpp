#include "cli/commands.hpp"

#include "chat/prompt_input.hpp"
#include "chat/qr_code.hpp"
#include "chat/terminal.hpp"
#include "device/hazards.hpp"
#include "util/json.hpp"
#include "util/progress.hpp"
#include "util/text.hpp"

#include <unistd.h>

namespace armdyno::cli {
namespace {

struct ChatArguments {
  std::optional<std::string> run;
  std::optional<std::string> device;
  std::optional<int> port;
  bool detach = false;
  bool stop = false;
};

// Anything but a terminal may be a log, and gets the key's file alone.
bool may_show_key() {
  return !json_wanted() && isatty(STDOUT_FILENO) != 0;
}

std::string page_link(const ChatServer& server, const std::string& url) {
  return url + (may_show_key() ? "/#key=" + server.key() : "/");
}

std::string directions(const ChatServer& server, const std::string& page) {
  const ChatTarget& target = server.target();
  auto text = fmt::format("{} on {} ({})\n", target.saved.run.model, target.device.facts.name, target.pick.build);
  if (server.url()) {
    text += fmt::format("Page      {}\nAPI       {}/v1\n", page, *server.url());
  }
  return text + "Key file  " + server.key_file().string();
}

Json description(const ChatServer& server) {
  const ChatTarget& target = server.target();
  return {{"model", target.saved.run.model},
          {"serial", target.device.facts.serial},
          {"build", target.pick.build},
          {"emulated", target.device.facts.emulated}};
}

void announce(const ChatServer& server) {
  const auto url = server.url();
  if (json_wanted()) {
    Json document = description(server);
    document.update({{"url", url},
                     {"base_url", url ? Json(*url + "/v1") : Json()},
                     {"url_on_device", server.url_on_device()},
                     {"api_key_file", server.key_file().string()}});
    print_json(document);
  } else {
    print_text(directions(server, page_link(server, url.value_or(""))) + "\n");
  }
}

void detach(ChatTarget target, const ChatArguments& options) {
  warn_of(unplugging_hazard(target.device));
  const ChatServer server(std::move(target), Lifetime::detached, options.port);
  announce(server);
  const DeviceFacts& facts = server.target().device.facts;
  if (facts.android && !json_wanted()) {
    const auto link = page_link(server, server.url_on_device());
    print_text(fmt::format("\nIn the phone's browser, with no computer or network:\n  {}\n{}", link,
                           may_show_key() ? qr_code(link) : ""));
  }
  note(fmt::format("It keeps running until `armdyno chat --stop --device {}`.", shell_quote(facts.serial)));
}

void stop(const Device& device) {
  const bool stopped = stop_detached_server(device);
  if (json_wanted()) {
    print_json({{"serial", device.facts.serial}, {"stopped", stopped}});
  } else {
    print_text(fmt::format("{} on {}.\n", stopped ? "Stopped the server" : "No detached server is running",
                           device.facts.name));
  }
}

void answer_piped_prompt(const ChatTarget& target, const ChatArguments& options) {
  // The model loads while a slow writer is still at work, but not for a prompt that is there and unusable.
  std::optional<ChatServer> server;
  const auto keep_serving = [&] {
    if (!server) {
      server.emplace(target, Lifetime::attached, options.port);
      note(directions(*server, server->url().value_or("") + "/"));
    }
    server->llama().check_alive();
  };
  const auto prompt = read_piped_prompt(keep_serving);
  keep_serving();
  if (!json_wanted()) {
    answer_prompt(*server, prompt, print_text);
    return;
  }
  const ChatReply reply = answer_prompt(*server, prompt, [](std::string_view /*text*/) {});
  Json document = description(*server);
  document.update({{"answer", reply.text},
                   {"thinking", reply.thinking},
                   {"tool_calls", reply.tool_calls},
                   {"finish_reason", reply.finish_reason},
                   {"prompt_tokens", reply.prompt_tokens},
                   {"reused_tokens", reply.reused_tokens},
                   {"generated_tokens", reply.generated_tokens},
                   {"first_token_ms", reply.first_token_ms},
                   {"decode_tok_s", reply.decode_tok_s},
                   {"memory_bytes", server->llama().memory_bytes()}});
  print_json(document);
}

ExitCode serve(ChatTarget target, const ChatArguments& options) {
  ChatServer server(std::move(target), Lifetime::attached, options.port);
  announce(server);
  try {
    if (standard_input_kind() == InputKind::terminal && !json_wanted()) {
      chat_in_terminal(server, print_text);
      return ExitCode::done;
    }
    note("Serving until Ctrl-C.");
    while (true) {
      server.llama().check_alive();
      interruptible_sleep(Seconds(0.2));
    }
  } catch (const Interrupted&) {
    note(""); // Ctrl-C is how people leave, and needs no advice
    return ExitCode::interrupted;
  }
}

ExitCode run_chat(const ChatArguments& options) {
  if (options.stop && (options.device || !options.run)) {
    stop(select_device(options.device));
    return ExitCode::done;
  }
  if (!options.run) {
    throw InputError("no run was given", "Give the folder that `armdyno tune` wrote: `armdyno chat RUN`.");
  }
  auto target = find_chat_target(load_run(*options.run), options.device);
  if (options.stop) {
    stop(target.device);
  } else if (options.detach) {
    detach(std::move(target), options);
  } else if (standard_input_kind() == InputKind::piped) {
    answer_piped_prompt(target, options);
  } else {
    return serve(std::move(target), options);
  }
  return ExitCode::done;
}

} // namespace

void define_chat(Command& command) {
  const auto options = std::make_shared<ChatArguments>();
  command.option("RUN", options->run, "The folder that `armdyno tune` wrote; --stop needs none");
  command.option("--device", options->device, "A serial or `local` (default: the device that the run measured)")
      .value_name("SERIAL");
  command.option("--port", options->port, fmt::format("On loopback (default: {}, or a free one)", k_default_chat_port))
      .between(1, 65535)
      .value_name("N");
  const auto detach_flag = command.flag("--detach", options->detach, "Leave the server running on the device");
  command.flag("--stop", options->stop, "End the device's detached server").excludes(detach_flag);
  command.action([options] { return run_chat(*options); });
}

} // namespace armdyno::cli
