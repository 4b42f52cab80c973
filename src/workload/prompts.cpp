#include "workload/prompts.hpp"

#include "util/error.hpp"
#include "util/file.hpp"
#include "util/progress.hpp"
#include "util/text.hpp"
#include "workload/read/plain_text.hpp"
#include "workload/read/table.hpp"

#include <algorithm>
#include <unordered_set>

namespace armdyno {
namespace {

constexpr size_t k_max_scored_requests = 32;
constexpr size_t k_max_turns_together = 8;

// Plain prompts may start with a bracket too, as in "[urgent] ..." and "{name} ...".
bool looks_like_json(std::string_view text) {
  const size_t first = text.find_first_not_of("[{ \t\n");
  return first != std::string_view::npos && (text[first] == '"' || text[first] == '\'') &&
         !trim(text.substr(0, first)).empty();
}

bool is_utf8(std::string_view line) {
  try {
    return line.find('\0') == std::string_view::npos && !Json(line).dump().empty();
  } catch (const Json::type_error&) {
    return false;
  }
}

void read_json(std::string_view text, std::span<const std::string_view> all_lines, const LogPlace& file,
               RecordReader& reader) {
  const std::string_view body = trim(text);
  const std::string_view first_line = body.substr(0, body.find('\n'));
  const bool is_document =
      first_line.size() == body.size()
          ? body.starts_with('[')
          : !Json::accept(first_line) && (!lowercase(file.name).ends_with(".jsonl") || Json::accept(body));
  if (is_document) {
    reader.add(parse_ordered_json(text, file.name), file);
    return;
  }
  for (size_t index = 0; index < all_lines.size(); ++index) {
    if (const auto line = trim(all_lines[index]); !line.empty()) {
      const LogPlace place = file.at_line(index);
      reader.add(parse_ordered_json(line, place.name), place);
    }
  }
}

// Without the brackets that close them, so that the next turn of a conversation starts with the same text. Quotation
// marks inside strings are escaped, so only the key itself matches.
std::string_view messages_text(const Request& request) {
  const std::string_view body = request.body;
  const size_t start = body.rfind(R"("messages":[)");
  return start == std::string_view::npos ? body : body.substr(start, body.size() - start - 2);
}

} // namespace

PromptLog parse_prompts(std::string_view text, const fs::path& name) {
  // Files that were joined have byte-order marks in the middle too.
  const std::string clean =
      replace_all(replace_all(replace_all(std::string(text), "\xEF\xBB\xBF", ""), "\r\n", "\n"), "\r", "\n");
  const auto all_lines = lines(clean);
  std::set<std::string> unused_keys;
  const LogPlace file{name.string(), 0, &unused_keys};
  if (const auto bad = std::ranges::find_if_not(all_lines, is_utf8); bad != all_lines.end()) {
    file.at_line(bad - all_lines.begin())
        .refuse("is not UTF-8 text", "Save the file as plain text with the encoding UTF-8.");
  }
  const std::string_view body = trim(clean);
  if (body.empty()) {
    file.refuse("holds no prompts");
  }

  const std::string extension = lowercase(name.extension().string());
  const bool mostly_json = 2 * std::ranges::count_if(all_lines, looks_like_json) >
                           std::ranges::count_if(all_lines, [](auto line) { return !trim(line).empty(); });
  PromptLog log;
  RecordReader reader;
  if (extension == ".json" || extension == ".jsonl" || looks_like_json(body) || mostly_json) {
    read_json(clean, all_lines, file, reader);
  } else if (extension == ".csv" || extension == ".tsv" || is_table_header(body.substr(0, body.find('\n')))) {
    read_table(all_lines, file, reader);
  } else if (auto doubt = read_plain_text(all_lines, file, reader)) {
    log.notes.push_back(std::move(*doubt));
  }
  log.requests = reader.finish();
  if (log.requests.empty()) {
    file.refuse("holds no prompts");
  }
  if (!unused_keys.empty()) {
    const std::string keys = join({unused_keys.begin(), unused_keys.end()}, ", ");
    log.notes.push_back(printable(fmt::format("Not used from {}: {:.300}.", file.name, keys)));
  }
  return log;
}

std::vector<Request> read_prompts(const fs::path& path) {
  PromptLog log = parse_prompts(read_file(path), path);
  std::ranges::for_each(log.notes, note);
  return std::move(log.requests);
}

SplitPrompts split_prompts(const std::vector<Request>& prompts) {
  std::unordered_set<std::string_view> seen;
  std::vector<const Request*> distinct;
  for (const Request& prompt : prompts) {
    if (seen.insert(messages_text(prompt)).second) {
      distinct.push_back(&prompt);
    }
  }
  const size_t wanted = std::min(k_max_scored_requests, (distinct.size() + 1) / 2);
  SplitPrompts split;
  bool judges = false;
  for (size_t index = 0, together = 0; index < distinct.size(); ++index, ++together) {
    if (index == 0 || together == k_max_turns_together ||
        !messages_text(*distinct[index]).starts_with(messages_text(*distinct[index - 1]))) {
      judges = split.scored.size() * distinct.size() <= index * wanted; // they are not ahead of their share
      together = 0;
    }
    (judges && split.scored.size() < wanted ? split.scored : split.calibration).push_back(*distinct[index]);
  }
  return split;
}

} // namespace armdyno
