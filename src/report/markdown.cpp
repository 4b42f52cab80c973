#include "report/wording.hpp"
#include "util/text.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

namespace armdyno::report {
namespace {

bool is_alphanumeric(std::string_view text, size_t at) {
  return at < text.size() && std::isalnum(static_cast<unsigned char>(text[at])) != 0;
}

// Whether CommonMark or GitHub's extensions could read text[at] as markup. Others stay bare, to read well unrendered.
bool is_markup(std::string_view text, size_t at) {
  const std::string_view before = text.substr(0, at);
  const auto ends_a_list_number = [&] {
    return at > 0 && before.find_first_not_of("0123456789") == std::string_view::npos && !is_alphanumeric(text, at + 1);
  };
  switch (text[at]) {
  case '_':
    return !is_alphanumeric(text, at - 1) || !is_alphanumeric(text, at + 1);
  case '-':
  case '+':
  case '=':
    return at == 0;
  case ':':
    return text.substr(at).starts_with("://");
  case '.':
    return before.ends_with("www") || ends_a_list_number();
  case ')':
    return ends_a_list_number();
  default:
    return std::string_view("\\`*[]<>|&~#$@").contains(text[at]);
  }
}

std::string escaped(std::string_view raw) {
  const std::string text = one_line(raw);
  std::string safe;
  for (size_t at = 0; at < text.size(); ++at) {
    safe.append(is_markup(text, at) ? 1 : 0, '\\').push_back(text[at]);
  }
  return safe;
}

std::string paragraph(std::string_view text) {
  return text.empty() ? "" : escaped(text) + "\n\n";
}

std::string heading(size_t level, std::string_view text) {
  return fmt::format("{} {}\n\n", std::string(level, '#'), escaped(text));
}

// The fence is longer than any run of backticks inside it.
std::string fenced(std::string_view language, std::string_view raw) {
  const std::string text = printable(raw);
  size_t longest = 2;
  size_t run = 0;
  for (const char letter : text) {
    run = letter == '`' ? run + 1 : 0;
    longest = std::max(longest, run);
  }
  return fmt::format("{0}{1}\n{2}\n{0}\n\n", std::string(longest + 1, '`'), language, text);
}

std::string markdown_table(const Table& table) {
  if (table.rows.empty()) {
    return {};
  }
  std::string text = "|";
  std::string rule = "|";
  for (const auto& column : table.columns) {
    text += " " + escaped(column.title) + " |";
    rule += column.align == Align::right ? " ---: |" : " --- |";
  }
  text += "\n" + rule + "\n";
  for (const auto& row : table.rows) {
    text += "|";
    for (const auto& cell : row.cells) {
      const std::string content = escaped(cell.text);
      const bool bold = row.tone == Tone::pick && &cell == &row.cells.front();
      text += content.empty() ? " - |" : bold ? " **" + content + "** |" : " " + content + " |";
    }
    text += "\n";
  }
  return text + "\n";
}

std::string section_text(const Section& section, size_t level, std::string_view device = {}) {
  std::string text = heading(level, join_present({section.title, std::string(device)}, ", on "));
  text += paragraph(join(section.insights, " ")) + markdown_table(section.table);
  for (const auto& answer : section.answers) {
    text += heading(level + 1, answer.prompt);
    text += "Original:\n\n" + fenced("text", answer.original) + "The pick:\n\n" + fenced("text", answer.quantized);
  }
  return text + paragraph(section.note);
}

std::string bullet(std::string_view label, std::string_view lead, const std::vector<Figure>& figures = {}) {
  std::string text = fmt::format("- **{}:** {}\n", label, escaped(lead));
  for (const auto& figure : figures) {
    text += "  - " + escaped(figure_text(figure)) + "\n";
  }
  return text;
}

std::string summary_text(const RunView& run, size_t level) {
  std::string text = heading(level, run.model) + paragraph(run.provenance);
  for (const auto& notice : run.notices) {
    text += "> " + paragraph(notice);
  }
  for (const auto& device : run.devices) {
    text += heading(level + 1, "On " + device.description);
    if (const auto& pick = device.pick) {
      text += paragraph(pick->lead) + markdown_table(pick->requests) + paragraph(pick->against_stock);
      text += (pick->command.empty() ? "" : fenced("sh", pick->command)) + bullet("Ship", run.gguf, pick->file_figures);
      text += bullet("Speed", pick->basis, pick->device_figures);
      for (const auto& remark : pick->remarks) {
        text += bullet(remark.label, remark.text) + (remark.code.empty() ? "" : "  `" + remark.code + "`\n");
      }
      text += "\n";
    }
    for (const auto& note : device.notes) {
      text += "> " + paragraph(note);
    }
  }
  return text;
}

std::string evidence_text(const RunView& run, size_t level) {
  std::string text;
  for (const auto& device : run.devices) {
    for (const auto& section : device.sections) {
      text += section_text(section, level, device.name);
    }
  }
  for (const auto& section : run.sections) {
    text += section_text(section, level);
  }
  return text;
}

} // namespace

std::string to_markdown(const ReportView& view) {
  const size_t level = view.runs.size() == 1 ? 1 : 2;
  std::string text = fmt::format("{}\n\n{}", k_signature, level == 1 ? "" : heading(1, view.title));
  const std::string overview = view.overview ? section_text(*view.overview, 2) : "";
  text += level == 1 ? "" : overview;
  text += each_run(view, [&](const RunView& run) {
    return summary_text(run, level) + (level == 1 ? overview : "") + evidence_text(run, level + 1);
  });
  text.pop_back();
  return text;
}

} // namespace armdyno::report
