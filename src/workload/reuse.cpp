#include "workload/reuse.hpp"

#include "util/error.hpp"
#include "util/json.hpp"
#include "util/parallel.hpp"
#include "util/text.hpp"
#include "workload/render.hpp"
#include "workload/sample.hpp"

#include <map>
#include <set>

// Each cause is priced by rendering the later request with and without it.
namespace armdyno {
namespace {

constexpr size_t k_max_pairs = 128;
constexpr size_t k_run_tokens = 8;     // a run this long that both prompts have is no coincidence
constexpr int k_least_tokens = 16;     // beyond the template's own markers
constexpr int k_clearly_tokens = 64;   // this many count even among much that is new
constexpr double k_least_share = 0.1;  // a new day, or a history trimmed in large steps, breaks reuse more rarely
constexpr size_t k_excerpt_bytes = 48; // on each side of a difference
constexpr std::string_view k_end_of_thinking = "</think>";

using Messages = std::vector<OrderedJson>;

struct Prompt {
  OrderedJson body; // with whatever messages it first had
  Messages system;
  Messages history;
  int line;

  explicit Prompt(const Request& request) : body(body_of(request)), line(request.line) {
    for (const OrderedJson& message : body["messages"]) {
      const bool leads = history.empty() && (message["role"] == "system" || message["role"] == "developer");
      (leads ? system : history).push_back(message);
    }
  }

  OrderedJson tools() const { return body.value("tools", OrderedJson::array()); }

  Request request() const {
    OrderedJson whole = body;
    whole["messages"] = system;
    for (const OrderedJson& message : history) {
      whole["messages"].push_back(message);
    }
    return {.body = request_with(whole).body, .line = line};
  }

  Prompt with_history(Messages messages) const {
    Prompt changed = *this;
    changed.history = std::move(messages);
    return changed;
  }
};

// What a message says, without its thinking or its ids.
Reply gist(const OrderedJson& message) {
  Reply said = parse_reply(Json(message));
  const size_t end = said.text.find(k_end_of_thinking);
  return {std::string(trim(said.text.substr(end == std::string::npos ? 0 : end + k_end_of_thinking.size()))),
          said.tool_calls};
}

bool same_gist(const OrderedJson& a, const OrderedJson& b) {
  const Reply first = gist(a);
  const Reply second = gist(b);
  return a["role"] == b["role"] && first.text == second.text && same_tool_calls(first, second);
}

bool is_users(const OrderedJson& message) {
  return message["role"] == "user";
}

// How many of tokens[first, end) lie in runs that `other` has too.
int count_repeated(const Tokens& tokens, size_t first, size_t end, const Tokens& other) {
  std::set<Tokens> runs;
  for (auto start = other.begin(); other.end() - start >= static_cast<ptrdiff_t>(k_run_tokens); ++start) {
    runs.emplace(start, start + k_run_tokens);
  }
  size_t count = 0;
  for (size_t start = first, covered = first; start + k_run_tokens <= end; ++start) {
    if (runs.contains({&tokens[start], &tokens[start] + k_run_tokens})) {
      count += start + k_run_tokens - std::max(covered, start);
      covered = start + k_run_tokens;
    }
  }
  return static_cast<int>(count);
}

// Whole characters around text[at].
std::string excerpt(const std::string& text, size_t at) {
  const auto character_at = [&](size_t index) {
    while (index > 0 && index < text.size() && (text[index] & 0xC0) == 0x80) {
      --index;
    }
    return index;
  };
  const size_t first = character_at(at - std::min(at, k_excerpt_bytes));
  return printable(text.substr(first, character_at(at + k_excerpt_bytes) - first));
}

// How many tokens the template itself puts between a system prompt and the user's first words.
int marker_tokens(const ChatTemplate& chat) {
  const auto tokens = [&](const char* system, const char* user) {
    const OrderedJson messages{{{"role", "system"}, {"content", system}}, {{"role", "user"}, {"content", user}}};
    return chat.tokens(request_with({{"messages", messages}}));
  };
  const Tokens both = tokens("A", "A");
  return static_cast<int>(common_prefix(both, tokens("A", "B")) - common_prefix(both, tokens("B", "A")));
}

// Two consecutive requests.
class Pair {
public:
  Pair(const ChatTemplate& chat, const Request& earlier, const Request& later)
      : m_chat(chat), m_earlier(earlier), m_later(later), m_answer(earlier.expected), m_tokens(chat.tokens(later)),
        m_reused(common_prefix(chat.tokens(earlier), m_tokens)) {}

  int prompt_tokens() const { return static_cast<int>(m_tokens.size()); }
  int reused_tokens() const { return static_cast<int>(m_reused); }

  std::vector<ReuseLoss> losses() {
    compare_system_prompts();
    compare_tools();
    compare_histories();
    return std::move(m_losses);
  }

private:
  size_t shared_with(const Prompt& prompt) const { return common_prefix(m_chat.tokens(prompt.request()), m_tokens); }

  void add_loss(ReuseBreak cause, const Prompt& unbroken, int tokens) {
    const std::string before = m_chat.text(unbroken.request());
    const std::string after = m_chat.text(m_later.request());
    const size_t at = std::ranges::mismatch(before, after).in1 - before.begin();
    m_losses.push_back({cause, 1, tokens, m_later.line, m_earlier.line, excerpt(before, at), excerpt(after, at)});
  }

  // `unchanged` is the later request with a part of the earlier one's head. Text that is new costs nothing needless.
  void price_head(ReuseBreak cause, const Prompt& unchanged, int markers) {
    const Tokens other = m_chat.tokens(unchanged.with_history(m_earlier.history).request());
    const size_t first = common_prefix(other, m_tokens);
    const size_t end = shared_with(m_later.with_history(m_earlier.history));
    const int tokens = count_repeated(m_tokens, first, end, other);
    const bool mostly_old = 2 * (tokens - markers) >= static_cast<int>(end - first) - markers;
    if (tokens - markers >= (mostly_old ? k_least_tokens : k_clearly_tokens)) {
      add_loss(cause, unchanged, tokens);
    }
  }

  void compare_system_prompts() {
    if (m_earlier.system != m_later.system && !m_earlier.system.empty() && !m_later.system.empty()) {
      Prompt unchanged = m_later;
      unchanged.system = m_earlier.system;
      price_head(ReuseBreak::changing_system_prompt, unchanged, marker_tokens(m_chat));
    }
  }

  void compare_tools() {
    if (m_earlier.tools() == m_later.tools()) {
      return;
    }
    const Json before(m_earlier.tools()); // with sorted keys
    const Json after(m_later.tools());
    if (std::ranges::find_first_of(before, after) != before.end()) {
      Prompt unchanged = m_later;
      unchanged.body["tools"] = m_earlier.tools();
      const bool reordered = std::is_permutation(before.begin(), before.end(), after.begin(), after.end());
      price_head(reordered ? ReuseBreak::reordered_tools : ReuseBreak::changing_tools, unchanged, 0);
    }
  }

  // The later request goes on from the earlier one if it has that one's last question, and more after it.
  void compare_histories() {
    const Messages& before = m_earlier.history;
    const Messages& after = m_later.history;
    const auto question = std::find_if(before.rbegin(), before.rend(), is_users);
    if (question == before.rend() ||
        std::mismatch(before.begin(), before.end(), after.begin(), after.end()).second == after.end()) {
      return;
    }
    // A conversation may say "yes" more than once: take the place that follows the most of the same messages.
    auto rest = after.end();
    ptrdiff_t most_matched = 0;
    for (auto place = after.rbegin() + 1; place != after.rend(); ++place) {
      const auto matched = std::mismatch(question, before.rend(), place, after.rend(), same_gist).first - question;
      if (matched > most_matched) {
        most_matched = matched;
        rest = place.base();
      }
    }
    if (rest == after.end()) {
      return;
    }

    // What an app that keeps everything would have sent.
    Messages kept = before;
    auto fresh = std::mismatch(question.base(), before.end(), rest, after.end(), same_gist).second;
    if (fresh != after.end() && (*fresh)["role"] == "assistant") {
      kept.push_back(as_answered(*fresh++));
    }
    Messages computed(after.begin(), fresh);
    kept.insert(kept.end(), fresh, after.end());
    if (kept == after) {
      return;
    }
    computed.push_back(fresh != after.end() ? *fresh : after.back());
    computed.back()["content"] = "\x01";
    try {
      const Prompt unbroken = m_later.with_history(kept);
      const auto tokens =
          static_cast<int>(shared_with(m_later.with_history(computed))) - static_cast<int>(shared_with(unbroken));
      if (tokens > 0) {
        add_loss(history_break(kept, after), unbroken, tokens);
      }
    } catch (const InputError&) { // NOLINT(bugprone-empty-catch)
      // The template forbids keeping it, so nothing is needless.
    }
  }

  // With the thinking that the log shows it had.
  OrderedJson as_answered(const OrderedJson& message) const {
    OrderedJson whole = message;
    if (m_answer && m_answer->text.contains(k_end_of_thinking)) {
      whole["content"] = m_answer->text;
    } else if (m_answer && !m_answer->thinking.empty()) {
      whole["reasoning_content"] = m_answer->thinking;
    }
    return same_gist(whole, message) ? whole : message;
  }

  static ReuseBreak history_break(const Messages& kept, const Messages& sent) {
    const auto [lost, found] = std::mismatch(kept.begin(), kept.end(), sent.begin(), sent.end());
    if (lost == kept.end() || found == sent.end()) {
      return ReuseBreak::edited_history;
    }
    if (same_gist(*lost, *found)) {
      const auto thinking = [](const OrderedJson& message) {
        const Reply said = parse_reply(Json(message));
        return !said.thinking.empty() || said.text.contains(k_end_of_thinking);
      };
      return thinking(*lost) && !thinking(*found) ? ReuseBreak::dropped_thinking : ReuseBreak::edited_history;
    }
    if (lost->contains("tool_calls") && !found->contains("tool_calls") && (*found)["role"] == "assistant") {
      return ReuseBreak::dropped_tool_round;
    }
    const auto is_found = [&, first = found](const OrderedJson& message) { return same_gist(message, *first); };
    return std::any_of(lost, kept.end(), is_found) ? ReuseBreak::sliding_history : ReuseBreak::edited_history;
  }

  const ChatTemplate& m_chat;
  Prompt m_earlier;
  Prompt m_later;
  std::optional<Reply> m_answer;
  Tokens m_tokens;
  size_t m_reused;
  std::vector<ReuseLoss> m_losses;
};

// An app that drops tool rounds or thinking always does, however few of its requests have any.
bool is_habit(ReuseBreak cause, size_t count, size_t pairs) {
  return cause == ReuseBreak::dropped_tool_round || cause == ReuseBreak::dropped_thinking ||
         (static_cast<double>(count) >= k_least_share * static_cast<double>(pairs) && (count > 1 || pairs <= 3));
}

} // namespace

PromptReuse find_prompt_reuse(const std::filesystem::path& gguf, const std::vector<Request>& requests) {
  const auto model = load_vocabulary(gguf);
  const ChatTemplate chat(*model);
  const auto firsts = spread_over(std::max<size_t>(requests.size(), 1) - 1, k_max_pairs);
  std::vector<int> lengths(firsts.size());
  std::vector<int> reused(firsts.size());
  std::vector<std::vector<ReuseLoss>> found(firsts.size());
  parallel_for(firsts.size(), [&](size_t index) {
    Pair pair(chat, requests[firsts[index]], requests[firsts[index] + 1]);
    lengths[index] = pair.prompt_tokens();
    reused[index] = pair.reused_tokens();
    found[index] = pair.losses();
  });

  std::map<ReuseBreak, ReuseLoss> examples;
  std::map<ReuseBreak, std::vector<int>> costs;
  for (const auto& losses : found) {
    for (const ReuseLoss& loss : losses) {
      examples.emplace(loss.cause, loss);
      costs[loss.cause].push_back(loss.tokens);
    }
  }
  PromptReuse reuse{static_cast<int>(firsts.size()), median_count(lengths), median_count(reused)};
  for (auto& [cause, loss] : examples) {
    if (is_habit(cause, costs[cause].size(), firsts.size())) {
      loss.pairs = static_cast<int>(costs[cause].size());
      loss.tokens = median_count(costs[cause]);
      reuse.losses.push_back(std::move(loss));
    }
  }
  std::ranges::stable_sort(reuse.losses, std::greater(),
                           [](const ReuseLoss& loss) { return loss.pairs * loss.tokens; });
  return reuse;
}

} // namespace armdyno
