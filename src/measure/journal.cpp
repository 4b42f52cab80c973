#include "measure/journal.hpp"

#include "util/error.hpp"
#include "util/json.hpp"
#include "util/text.hpp"

#include <algorithm>
#include <fcntl.h>

namespace armdyno {
namespace {

bool is_conclusive(const Reading& reading) {
  const auto slept = [](const Sample& sample) { return sample.discarded == Flaw::asleep; };
  return reading.failure ? reading.failure->is_lasting()
                         : !slept(reading.sample) && std::ranges::none_of(reading.requests, slept);
}

} // namespace

JournalRig::JournalRig(Rig& live, fs::path path) : m_live(live), m_path(std::move(path)) {
  make_directories(m_path.parent_path());
  m_file = open_file(m_path, O_WRONLY | O_CREAT | O_APPEND);
  const auto text = read_file(m_path);
  auto saved = split(text, '\n');
  saved.pop_back(); // empty, or a line that was cut short
  m_saved.assign(saved.begin(), saved.end());
}

std::optional<Reading> JournalRig::next_saved(const Json& question) const {
  try {
    const Json entry = parse_json(m_saved.at(0), m_path.string());
    return entry.at("question") == question ? std::optional(entry.at("reading").get<Reading>()) : std::nullopt;
  } catch (const std::exception&) {
    return std::nullopt; // none is left, or the line is damaged
  }
}

Reading JournalRig::answer(const Json& question, const std::function<Reading()>& ask_live) {
  const auto saved = next_saved(question);
  const bool is_trusted = saved && is_conclusive(*saved);
  Reading reading = is_trusted ? *saved : ask_live();
  if (is_trusted || (saved && saved->failure && reading.failure && reading.failure->kind == saved->failure->kind)) {
    m_answered_bytes += m_saved.front().size() + 1;
    m_saved.pop_front();
    return *saved;
  }
  m_saved.clear();
  const auto line = json_line({{"question", question}, {"reading", reading}});
  fs::resize_file(m_path, m_answered_bytes);
  write_all(m_file, line, m_path);
  m_answered_bytes += line.size();
  return reading;
}

Reading JournalRig::time(const Candidate& candidate, const Probe& probe) {
  return answer({{"time", candidate}, {"probe", probe}}, [&] { return m_live.time(candidate, probe); });
}

Reading JournalRig::replay(const Candidate& candidate, const Stretch& stretch) {
  return answer({{"replay", candidate}, {"stretch", stretch}}, [&] { return m_live.replay(candidate, stretch); });
}

Reading JournalRig::score(const Candidate& candidate, int tokens) {
  return answer({{"score", candidate}, {"tokens", tokens}}, [&] { return m_live.score(candidate, tokens); });
}

Reading JournalRig::cool_down(Seconds limit) {
  return answer({{"cool_down_s", limit.count()}}, [&] { return m_live.cool_down(limit); });
}

} // namespace armdyno
