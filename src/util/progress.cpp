#include "util/progress.hpp"

#include "util/text.hpp"
#include "util/units.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <unistd.h>

namespace armdyno {
namespace {

constexpr int k_bar_width = 20;

bool on_terminal() {
  static const bool terminal = isatty(STDERR_FILENO) != 0;
  return terminal;
}

void put(std::string_view text, std::string_view ending) {
  const auto line = fmt::format("{}{}{}", on_terminal() ? "\r\033[K" : "", printable(text), ending);
  std::fwrite(line.data(), 1, line.size(), stderr);
}

} // namespace

void note(std::string_view message) {
  put(message, "\n");
}

Progress::Progress(std::string label, double total, double already_done)
    : m_label(std::move(label)), m_total(total), m_first(already_done), m_done(already_done) {}

Progress::~Progress() {
  if (m_shown) {
    const char* outcome = std::uncaught_exceptions() > 0 ? "stopped after" : "done in";
    note(fmt::format("{}: {} {}", m_label, outcome, format_duration(m_clock.elapsed())));
  }
}

void Progress::advance(double amount) {
  const std::scoped_lock lock(m_mutex);
  m_done += amount;
  show();
}

void Progress::set(double done) {
  const std::scoped_lock lock(m_mutex);
  m_done = done;
  show();
}

void Progress::show() {
  const Seconds elapsed = m_clock.elapsed();
  if (elapsed < m_next_show || m_total <= 0 || m_done <= m_first) {
    return;
  }
  m_shown = true;
  m_next_show = elapsed + Seconds(on_terminal() ? 0.1 : 10);
  const double share = std::min(m_done / m_total, 1.0);
  const Seconds left = elapsed * std::max(m_total - m_done, 0.0) / (m_done - m_first);
  const auto state = fmt::format("{:.0f}%, {} left", 100 * share, format_duration(left));
  if (on_terminal()) {
    put(fmt::format("{} [{:<{}}] {}", m_label, std::string(share * k_bar_width, '#'), k_bar_width, state), "");
  } else {
    note(m_label + ": " + state);
  }
}

} // namespace armdyno
