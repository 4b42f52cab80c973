#include "workload/read/table.hpp"

#include "util/error.hpp"
#include "util/text.hpp"

#include <csv.h>

#include <algorithm>

namespace armdyno {
namespace {

constexpr size_t k_max_title_lines = 10;

using Row = std::vector<std::string>;

// libcsv, fed a line at a time.
class RowParser {
public:
  explicit RowParser(char separator) {
    csv_init(&m_parser, CSV_STRICT);
    csv_set_delim(&m_parser, separator);
  }
  ~RowParser() { csv_free(&m_parser); }
  RowParser(const RowParser&) = delete;
  RowParser& operator=(const RowParser&) = delete;

  // False if a quotation mark is out of place.
  bool feed(std::string_view line) {
    const auto add_cell = [](void* text, size_t size, void* self) {
      static_cast<RowParser*>(self)->m_row.emplace_back(trim({static_cast<const char*>(text), size}));
    };
    const auto end_row = [](int /*letter*/, void* self) { static_cast<RowParser*>(self)->m_in_row = false; };
    m_in_row = m_in_row || !trim(line).empty();
    const std::string text = std::string(line) + '\n';
    return csv_parse(&m_parser, text.data(), text.size(), add_cell, end_row, this) == text.size();
  }

  // A quoted cell goes on in the next line.
  bool in_row() const { return m_in_row; }
  Row take_row() { return std::exchange(m_row, {}); }

private:
  csv_parser m_parser{};
  Row m_row;
  bool m_in_row = false;
};

// As a record's key: "Questions" and "Q" are "question".
std::string column_key(const std::string& title) {
  if (is_one_of(title, {"q", "a"})) {
    return is_one_of(title, {"q"}) ? "question" : "answer";
  }
  const std::string singular = title.substr(0, title.size() - (lowercase(title).ends_with('s') ? 1 : 0));
  return !is_prompt_key(title) && (is_prompt_key(singular) || is_answer_key(singular)) ? singular : title;
}

struct Header {
  char separator;
  Row titles;
  Row keys;
};

std::optional<Header> header_in(std::string_view line) {
  for (const char separator : {',', ';', '\t'}) {
    RowParser parser(separator);
    if (!parser.feed(line) || parser.in_row()) {
      continue;
    }
    Header header{separator, parser.take_row()};
    std::ranges::transform(header.titles, std::back_inserter(header.keys), column_key);
    if (std::ranges::any_of(header.keys, is_prompt_key)) {
      return header;
    }
  }
  return std::nullopt;
}

OrderedJson record_of(const Row& row, const Header& header, const LogPlace& place) {
  OrderedJson record = OrderedJson::object();
  for (size_t column = 0; column < row.size(); ++column) {
    if (row[column].empty()) {
      continue;
    }
    if (column >= header.keys.size()) {
      place.refuse("has more cells than the header", "Put quotation marks around each cell that holds the separator.");
    }
    const std::string& key = header.keys[column];
    if (!record.emplace(key.empty() ? fmt::format("column {}", column + 1) : key, row[column]).second) {
      place.refuse(fmt::format("has two columns named \"{:.40}\"", key), "Rename or remove one of them.");
    }
  }
  if (!record.empty() &&
      std::ranges::none_of(header.keys, [&](auto& key) { return is_prompt_key(key) && record.contains(key); })) {
    place.refuse("has a row without a prompt", "Fill it in, or remove the row.");
  }
  return record;
}

} // namespace

bool is_table_header(std::string_view line) {
  const auto header = header_in(line);
  return header && std::ranges::any_of(header->keys, is_answer_key);
}

void read_table(std::span<const std::string_view> lines, const LogPlace& file, RecordReader& reader) {
  // A title above the header may itself be the word "Questions".
  std::optional<Header> header;
  size_t first_row = 0;
  for (size_t index = 0; index < std::min(lines.size(), k_max_title_lines); ++index) {
    const auto named = [](const Header& found) { return std::ssize(found.keys) - std::ranges::count(found.keys, ""); };
    if (auto found = header_in(lines[index]);
        found && (!header || (named(*header) == 1 && is_table_header(lines[index])))) {
      header = std::move(found);
      first_row = index + 1;
    }
  }
  if (!header) {
    file.refuse("is a table, and no header says which column holds the prompts",
                R"(Name that column "prompt" or "question", and any column of expected answers "answer".)");
  }
  if (std::ranges::any_of(lines.first(first_row - 1), [](auto line) { return !trim(line).empty(); })) {
    file.unused_keys->emplace("the lines above the header");
  }

  RowParser parser(header->separator);
  size_t start = first_row;
  for (size_t index = first_row; index < lines.size(); ++index) {
    start = parser.in_row() ? start : index;
    if (!parser.feed(lines[index])) {
      file.at_line(index).refuse("has a quotation mark out of place",
                                 "Put such a cell in quotation marks, and double those inside it.");
    }
    if (parser.in_row()) {
      continue;
    }
    const Row row = parser.take_row();
    const LogPlace place = file.at_line(start);
    if (const OrderedJson record = record_of(row, *header, place); !record.empty() && row != header->titles) {
      reader.add(record, place);
    }
  }
  if (parser.in_row()) {
    file.at_line(start).refuse("opens a quoted cell that never ends", "Close it with a quotation mark.");
  }
}

} // namespace armdyno
