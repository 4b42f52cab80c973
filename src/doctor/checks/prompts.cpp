#include "doctor/checks/prompts.hpp"

#include "util/json.hpp"
#include "util/text.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace armdyno::doctor {
namespace {

// Either is a wait that people notice on a phone.
constexpr int k_tokens_that_matter = 64;
constexpr double k_prompt_share_that_matters = 0.25;

struct Wording {
  const char* cause;
  const char* fix;
};

Wording wording_of(ReuseBreak cause) {
  switch (cause) {
  case ReuseBreak::changing_system_prompt:
    return {
        "the system prompt changes",
        "Keep the system prompt fixed. Put what changes, such as a timestamp or an id, in the newest user message."};
  case ReuseBreak::reordered_tools:
    return {"the tools are reordered", "Send the tools, and the keys in each, in one order: build that JSON once."};
  case ReuseBreak::changing_tools:
    return {"the set of tools changes", "Send the same tools every time, or put those that come and go last."};
  case ReuseBreak::sliding_history:
    return {"the history slides, losing its oldest turns",
            "Let the history grow, and drop half of it at once when it is full, not a turn on each request."};
  case ReuseBreak::dropped_tool_round:
    return {"tool calls and their results leave the history", "Keep each tool call and its result in the history."};
  case ReuseBreak::dropped_thinking:
    return {"the model's thinking leaves the history",
            "Send each answer back with its thinking, as reasoning_content."};
  case ReuseBreak::edited_history:
    break;
  }
  return {"earlier messages are rewritten", "Send earlier messages again exactly as they were, and only append."};
}

} // namespace

Check judge_prompt_reuse(const PromptReuse& reuse) {
  constexpr const char* id = "prompt-reuse";
  if (reuse.pairs == 0) {
    return unknown(id, "the log has one request. Give several, in the order that the app sent them.");
  }
  const auto summary = fmt::format("a request reuses {} of its {} tokens (medians of {} compared)", reuse.reused_tokens,
                                   reuse.prompt_tokens, reuse.pairs);
  if (reuse.losses.empty()) {
    return ruled_out(id, "no request keeps differing needlessly from the one before it; " + summary);
  }
  std::vector<std::string> places;
  std::vector<std::string> costs;
  std::vector<std::string> fixes;
  for (const auto& loss : reuse.losses) {
    const auto [cause, fix] = wording_of(loss.cause);
    places.push_back(fmt::format("{}: line {} has {} where line {} led to {}", cause, loss.line,
                                 trim(json_line(loss.after)), loss.previous_line, trim(json_line(loss.before))));
    costs.push_back(fmt::format("{} tokens computed again on each of {} of {} requests, as {}", loss.tokens, loss.pairs,
                                reuse.pairs, cause));
    fixes.emplace_back(fix);
  }
  const int most = std::ranges::max(reuse.losses, {}, &ReuseLoss::tokens).tokens;
  const bool matters = most >= k_tokens_that_matter || most >= k_prompt_share_that_matters * reuse.prompt_tokens;
  return found(id, matters ? Severity::warning : Severity::minor, join(places, "; ") + "; " + summary,
               measured(join(costs, "; ")), join(fixes, "\n"));
}

} // namespace armdyno::doctor
