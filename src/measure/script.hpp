#pragma once

#include "protocol/settings.hpp"
#include "results/quality.hpp"
#include "results/workload.hpp"
#include "workload/request.hpp"

#include <filesystem>

// The app's requests as a run uses them, and what each file answers. Answers are greedy, come from stock
// llama-server on this machine, and are cached.
namespace armdyno {

// For a request with no limit of its own, since small models can repeat themselves for ever.
constexpr int k_longest_answer = 512;

struct ScriptLine {
  Request request;
  Reply original;
  int answer_tokens = 0; // the original's, which every candidate's wait is scaled to
  // Of the prompt, those that the request before did not leave in the server. Empty if none came before.
  std::optional<int> new_tokens;
};

struct Script {
  std::vector<ScriptLine> lines; // a few that may steer the search, then those that judge; none twice
  int first_judging = 0;
  int ctx = 0;
  Workload outline; // what was known before any answer
  std::string original_sha256;
};

// How many requests the server is given at once.
size_t slots_for(size_t requests, const Workload& outline, int ctx);

// Throws InputError, naming its line, for a request that the server refuses.
Script write_script(const std::filesystem::path& original, const std::vector<Request>& log, const Workload& outline,
                    int ctx);

// A little more than the original needed. Whatever runs on past this has already answered otherwise.
int answer_limit(const ScriptLine& line);

// For POSTing: the request unstreamed, and ended after at most this many tokens.
enum class Sampling { greedy, its_own };
std::string replay_body(const Request& request, int most_tokens, Sampling sampling);

struct AnswerCheck {
  Agreement agreement;
  std::vector<Answer> differences; // those in tool calls first
};

// `replies` has one for each line that judges.
AnswerCheck compare_replies(const Script& script, const std::vector<Reply>& replies);
AnswerCheck check_answers(const Script& script, const std::filesystem::path& gguf, const std::string& name,
                          KvType kv_type = KvType::f16);

} // namespace armdyno
