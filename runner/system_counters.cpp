#include "system_counters.hpp"

#include <filesystem>
#include <fstream>
#include <iterator>
#include <linux/perf_event.h>
#include <sstream>
#include <string>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <vector>

namespace armdyno::runner {
namespace {

// What follows `key` on its line.
std::istringstream field(const char* path, const std::string& key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(key)) {
      return std::istringstream(line.substr(key.size()));
    }
  }
  return {};
}

std::optional<uint64_t> kilobyte_field(const char* path, const std::string& key) {
  uint64_t kilobytes = 0;
  return field(path, key) >> kilobytes ? std::optional(kilobytes * 1024) : std::nullopt;
}

double milliseconds(const timeval& time) {
  return static_cast<double>(time.tv_sec) * 1e3 + static_cast<double>(time.tv_usec) / 1e3;
}

} // namespace

Usage read_usage() {
  rusage own{};
  getrusage(RUSAGE_SELF, &own);
  std::string label;
  double user = 0, nice = 0, system = 0, idle = 0, waiting = 0, irq = 0, soft_irq = 0, stolen = 0;
  std::ifstream("/proc/stat") >> label >> user >> nice >> system >> idle >> waiting >> irq >> soft_irq >> stolen;
  const double tick_ms = 1e3 / static_cast<double>(sysconf(_SC_CLK_TCK));
  return {milliseconds(own.ru_utime) + milliseconds(own.ru_stime),
          (user + nice + system + irq + soft_irq + stolen) * tick_ms, own.ru_majflt};
}

std::optional<uint64_t> available_memory_bytes() {
  return kilobyte_field("/proc/meminfo", "MemAvailable:");
}

uint64_t resident_bytes() {
  return kilobyte_field("/proc/self/status", "VmRSS:").value_or(0);
}

uint64_t peak_resident_bytes() {
  return kilobyte_field("/proc/self/status", "VmHWM:").value_or(0);
}

std::vector<int> allowed_cpus() {
  std::vector<int> cpus;
  auto ranges = field("/proc/self/status", "Cpus_allowed_list:"); // as in "0-3,7"
  for (int first = 0; ranges >> first; ranges.ignore()) {
    int last = first;
    if (ranges.peek() == '-') {
      ranges.ignore() >> last;
    }
    while (first <= last) {
      cpus.push_back(first++);
    }
  }
  return cpus;
}

std::set<int> cpus_in_use() {
  constexpr size_t processor_field = 39 - 3; // proc(5) counts from 1, and the state after the name is third
  std::set<int> cpus;
  std::error_code ignored;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task", ignored)) {
    std::string line;
    std::getline(std::ifstream(task.path() / "stat"), line);
    std::istringstream after_name(line.substr(line.rfind(')') + 1));
    const std::vector<std::string> fields(std::istream_iterator<std::string>{after_name}, {});
    if (fields.size() > processor_field && fields[0] == "R") {
      cpus.insert(std::stoi(fields[processor_field]));
    }
  }
  return cpus;
}

CacheMissCounter::CacheMissCounter() {
  perf_event_attr event{};
  event.size = sizeof event;
  event.type = PERF_TYPE_HARDWARE;
  event.config = PERF_COUNT_HW_CACHE_MISSES;
  event.inherit = event.exclude_kernel = event.exclude_hv = 1;
  m_fd = static_cast<int>(syscall(SYS_perf_event_open, &event, 0, -1, -1, 0));
}

CacheMissCounter::~CacheMissCounter() {
  close(m_fd);
}

std::optional<uint64_t> CacheMissCounter::read() const {
  uint64_t count = 0;
  return ::read(m_fd, &count, sizeof count) == sizeof count ? std::optional(count) : std::nullopt;
}

} // namespace armdyno::runner
