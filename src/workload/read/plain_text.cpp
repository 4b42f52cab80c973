#include "workload/read/plain_text.hpp"

#include "util/error.hpp"
#include "util/text.hpp"

#include <algorithm>

namespace armdyno {
namespace {

constexpr std::string_view k_remedy =
    "Put a line of --- between prompts of several lines. If each line is a prompt, remove the blank lines.";

bool is_divider(std::string_view line) {
  line = trim(line);
  return line.size() >= 3 && std::string_view("-=*").contains(line[0]) &&
         line.find_first_not_of(line[0]) == std::string::npos;
}

void read_divided(std::span<const std::string_view> lines, const LogPlace& file, RecordReader& reader) {
  std::string text;
  size_t start = 0;
  for (size_t index = 0; index <= lines.size(); ++index) {
    if (index == lines.size() || is_divider(lines[index])) {
      if (!text.empty()) {
        reader.add(std::exchange(text, {}), file.at_line(start));
      }
    } else if (!text.empty() || !trim(lines[index]).empty()) {
      start = text.empty() ? index : start;
      text.append(lines[index]).push_back('\n');
    }
  }
}

struct Line {
  std::string_view text;
  size_t index;
  size_t gap; // the blank lines between it and the one before
};

// The first line that seems to belong with the next: one that leads into it, or the start of a block where the
// widest gaps divide the file into blocks of several lines. Lists of questions are often grouped too.
const Line* paragraph_in(const std::vector<Line>& lines, size_t widest_gap) {
  const auto leads_on = [](const Line& line) { return line.text.ends_with(':') || line.text.ends_with(','); };
  if (const auto found = std::find_if(lines.begin(), lines.end() - 1, leads_on); found != lines.end() - 1) {
    return &*found;
  }
  size_t blocks = 0;
  std::vector<const Line*> long_blocks;
  for (size_t index = 0; index < lines.size(); ++index) {
    if (index == 0 || lines[index].gap == widest_gap) {
      ++blocks;
      if (index + 1 < lines.size() && lines[index + 1].gap < widest_gap) {
        long_blocks.push_back(&lines[index]);
      }
    }
  }
  const size_t questions = std::ranges::count_if(lines, [](const Line& line) { return line.text.ends_with('?'); });
  const size_t gaps = std::ranges::count_if(lines, [](const Line& line) { return line.gap > 0; });
  return gaps > 1 && 2 * long_blocks.size() > blocks && 3 * questions < 2 * lines.size() ? long_blocks.front()
                                                                                         : nullptr;
}

} // namespace

std::optional<std::string> read_plain_text(std::span<const std::string_view> lines, const LogPlace& file,
                                           RecordReader& reader) {
  if (std::ranges::any_of(lines, is_divider)) {
    read_divided(lines, file, reader);
    return std::nullopt;
  }
  std::vector<Line> written;
  size_t widest_gap = 0;
  for (size_t index = 0; index < lines.size(); ++index) {
    if (const auto text = trim(lines[index]); !text.empty()) {
      written.push_back({text, index, written.empty() ? 0 : index - written.back().index - 1});
      widest_gap = std::max(widest_gap, written.back().gap);
    }
  }
  if (const Line* start = widest_gap > 0 ? paragraph_in(written, widest_gap) : nullptr) {
    file.at_line(start->index).refuse("seems to start a prompt of several lines, and nothing marks its end", k_remedy);
  }
  for (const Line& line : written) {
    reader.add(line.text, file.at_line(line.index));
  }
  if (widest_gap == 0) {
    return std::nullopt;
  }
  return fmt::format("Each line of {} is read as a prompt. Put a line of --- between prompts of several lines.",
                     file.name);
}

} // namespace armdyno
