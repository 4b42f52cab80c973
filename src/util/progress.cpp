#include "util/progress.hpp"

#include "util/text.hpp"
#include "util/units.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <condition_variable>
#include <cstdio>
#include <thread>
#include <unistd.h>
#include <utility>
#include <vector>

namespace armdyno {
namespace {

constexpr int k_bar_width = 20;
constexpr Seconds k_redraw_interval{0.2};
constexpr Seconds k_line_interval{10};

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

std::optional<Seconds> time_left(const Pace& pace) {
  constexpr double longest_extrapolation = 50;
  if (pace.advances == 0 || pace.to_do > longest_extrapolation * pace.done) {
    return std::nullopt;
  }
  const Seconds idle = pace.now - pace.last_advance;
  const Seconds left = pace.last_advance * pace.to_do / pace.done - idle;
  const bool stalled = idle > std::max(Seconds(10), 3 * pace.last_advance / pace.advances);
  return stalled || !(left >= Seconds(0.5)) ? std::nullopt : std::optional(left);
}

class Progress::Display {
public:
  Display(std::string label, double total, double done)
      : m_label(std::move(label)), m_total(total), m_first(done), m_done(done) {
    const std::scoped_lock lock(mutex);
    m_ticker = std::thread([this] { tick(); });
    open.push_back(this);
  }

  ~Display() {
    {
      const std::scoped_lock lock(mutex);
      std::erase(open, this);
    }
    m_closed.notify_one();
    m_ticker.join();
    if (m_shown) {
      const char* outcome = std::uncaught_exceptions() > 0 ? "stopped after" : "done in";
      note(fmt::format("{}: {} {}", m_label, outcome, format_duration(m_clock.elapsed())));
    }
  }

  template <typename Change> void move(Change change) {
    const std::scoped_lock lock(mutex);
    if (const double done = change(m_done); std::exchange(m_done, done) < done) {
      ++m_advances;
      m_last_advance = m_clock.elapsed();
    }
  }

private:
  void tick() {
    std::unique_lock lock(mutex);
    const auto closed = [&] { return !std::ranges::contains(open, this); };
    for (Seconds pause{1}; !m_closed.wait_for(lock, pause, closed);) {
      // A terminal has one line, for the innermost step.
      const bool due = on_terminal() ? open.back() == this : m_advances > 0;
      if (due) {
        show();
      }
      pause = due && !on_terminal() ? k_line_interval : k_redraw_interval;
    }
  }

  void show() {
    m_shown = true;
    const Seconds now = m_clock.elapsed();
    const auto left = time_left({m_done - m_first, m_total - m_done, m_advances, m_last_advance, now});
    const double share = m_total > 0 ? std::clamp(m_done / m_total, 0.0, 1.0) : 0;
    const auto state = fmt::format("{}%, {} {}", static_cast<int>(100 * share), format_duration(left.value_or(now)),
                                   left ? "left" : "so far");
    if (on_terminal()) {
      put(fmt::format("{} [{:<{}}] {}", m_label, std::string(share * k_bar_width, '#'), k_bar_width, state), "");
    } else {
      note(m_label + ": " + state);
    }
  }

  static inline std::mutex mutex;
  static inline std::vector<const Display*> open;

  std::string m_label;
  double m_total;
  double m_first;
  double m_done;
  int m_advances = 0;
  Seconds m_last_advance{0};
  Stopwatch m_clock;
  bool m_shown = false;
  std::condition_variable m_closed;
  std::thread m_ticker;
};

Progress::Progress(std::string label, double total, double already_done)
    : m_display(std::make_unique<Display>(std::move(label), total, already_done)) {}

Progress::~Progress() = default;

void Progress::advance(double amount) {
  m_display->move([&](double done) { return done + amount; });
}

void Progress::set(double done) {
  m_display->move([&](double /*before*/) { return done; });
}

} // namespace armdyno
