#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace armdyno {

// Cores of one kind have the same implementer and part number. Both are 0 where the kernel gives none.
struct CoreKind {
  int implementer = 0;
  int part = 0;

  bool operator==(const CoreKind&) const = default;
  std::string name() const; // empty if unknown
  bool little() const;
};

struct CpuInfo {
  std::string arch; // as the program that read the file sees it; empty if unknown
  std::map<int, CoreKind> cores;
  std::vector<std::string> features; // those that every core has, by DeviceFacts' names
};

CpuInfo parse_cpuinfo(std::string_view text);

} // namespace armdyno
