#include "measure/journal.hpp"

#include "util/error.hpp"
#include "util/json.hpp"
#include "util/text.hpp"

#include <fcntl.h>

namespace armdyno {

JournalRig::JournalRig(Rig& live, fs::path path) : m_live(live), m_path(std::move(path)) {
  make_directories(m_path.parent_path());
  m_file = open_file(m_path, O_WRONLY | O_CREAT | O_APPEND);
  const auto text = read_file(m_path);
  auto saved = split(text, '\n');
  saved.pop_back(); // empty, or a line that was cut short
  m_saved.assign(saved.begin(), saved.end());
}

Reading JournalRig::answer(const Json& question, const std::function<Reading()>& ask_live) {
  if (!m_saved.empty()) {
    try {
      const Json entry = parse_json(m_saved.front(), m_path.string());
      if (entry.at("question") == question) {
        auto reading = entry.at("reading").get<Reading>();
        m_answered_bytes += m_saved.front().size() + 1;
        m_saved.pop_front();
        return reading;
      }
    } catch (const std::exception&) { // NOLINT(bugprone-empty-catch): a damaged line is measured again
    }
    m_saved.clear();
  }
  auto reading = ask_live();
  const auto line = json_line({{"question", question}, {"reading", reading}});
  fs::resize_file(m_path, m_answered_bytes);
  write_all(m_file, line, m_path);
  m_answered_bytes += line.size();
  return reading;
}

Reading JournalRig::time(const Candidate& candidate, const Probe& probe) {
  return answer({{"time", candidate}, {"probe", probe}}, [&] { return m_live.time(candidate, probe); });
}

Reading JournalRig::score(const Candidate& candidate, int tokens) {
  return answer({{"score", candidate}, {"tokens", tokens}}, [&] { return m_live.score(candidate, tokens); });
}

Reading JournalRig::cool_down(Seconds limit) {
  return answer({{"cool_down_s", limit.count()}}, [&] { return m_live.cool_down(limit); });
}

} // namespace armdyno
