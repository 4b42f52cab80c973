#include "report/report.hpp"
#include "report/sections.hpp"
#include "report/wording.hpp"
#include "util/text.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace armdyno::report {
namespace {

using Rows = std::vector<std::vector<std::string>>;

constexpr size_t k_line_width = 100;
constexpr size_t k_label_width = 7;

size_t width_of(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

// A label, then its pieces on as many lines as they need. A piece is never broken. A blank label only indents.
std::string labelled(std::string_view label, const std::vector<std::string>& pieces) {
  const std::string indent(label.empty() ? 0 : k_label_width, ' ');
  std::string text = fmt::format("{:{}}", label, indent.size());
  size_t used = 0;
  for (const auto& piece : pieces) {
    const std::string clean = one_line(piece);
    if (used > 0 && indent.size() + used + 1 + width_of(clean) > k_line_width) {
      text += "\n" + indent;
      used = 0;
    } else if (used > 0) {
      text += ' ';
      ++used;
    }
    text += clean;
    used += width_of(clean);
  }
  return text + "\n";
}

std::string paragraph(std::string_view label, std::string_view text) {
  const auto parts = words(text);
  return labelled(label, {parts.begin(), parts.end()});
}

std::string figures_text(const std::vector<Figure>& figures) {
  std::vector<std::string> pieces;
  pieces.reserve(figures.size());
  for (const auto& figure : figures) {
    pieces.push_back(figure_text(figure) + (&figure == &figures.back() ? "" : ","));
  }
  return labelled(" ", pieces);
}

std::string table_text(const Table& table) {
  Rows rows(1);
  std::string alignment;
  for (const auto& column : table.columns) {
    rows[0].push_back(column.title);
    alignment += column.align == Align::right ? 'r' : 'l';
  }
  for (const auto& row : table.rows) {
    auto& texts = rows.emplace_back();
    for (const auto& cell : row.cells) {
      texts.push_back(cell.text.empty() ? "-" : cell.text);
    }
  }
  return terminal_table(rows, alignment);
}

std::string pick_text(const RunView& run, const PickView& pick) {
  // The path and the command stay whole and exact, to be pasted.
  std::string text = pick.lead.empty() ? "" : paragraph("", pick.lead) + "\n" + table_text(pick.requests) + "\n";
  text += fmt::format("{:{}}{}\n", "Ship", k_label_width, run.gguf) + figures_text(pick.file_figures);
  text += pick.command.empty() ? "" : fmt::format("{:{}}{}\n", "Run", k_label_width, pick.command);
  text += paragraph("Speed", pick.basis) + figures_text(pick.device_figures);
  text += pick.against_stock.empty() ? "" : paragraph("Stock", pick.against_stock);
  for (const auto& remark : pick.remarks) {
    text += paragraph(remark.label, remark.text);
    text += remark.code.empty() ? "" : paragraph(" ", remark.code);
  }
  return text;
}

std::string evidence_text(const DeviceView& device) {
  std::string text;
  for (const auto& section : device.sections) {
    if (section.id == "shares" && !section.table.rows.empty()) {
      Rows rows{{section.title, "prefill", "decode"}};
      for (const auto& [cells, tone] : section.table.rows) {
        rows.push_back({"  " + cells[0].text, cells[2].text, cells[3].text});
      }
      text += terminal_table(rows, "lrr");
    } else if (section.id == "ceilings") {
      for (const auto& insight : section.insights) {
        text += paragraph("", insight);
      }
    }
  }
  return text;
}

} // namespace

std::string terminal_table(const Rows& rows, std::string_view alignment) {
  Rows cells = rows;
  std::vector<size_t> widths;
  for (auto& row : cells) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) {
      row[i] = printable(row[i]);
      std::ranges::replace_if(row[i], [](char byte) { return byte == '\n' || byte == '\t'; }, ' ');
      widths[i] = std::max(widths[i], width_of(row[i]));
    }
  }
  std::string text;
  for (const auto& row : cells) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string padding(widths[i] - width_of(row[i]), ' ');
      line += (i < alignment.size() && alignment[i] == 'r' ? padding + row[i] : row[i] + padding) + "  ";
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return text;
}

std::string terminal_summary(const SavedRun& saved) {
  const RunView run = view_run(saved.run, saved.folder);
  std::vector<std::string> blocks;
  for (const auto& device : run.devices) {
    blocks.push_back(one_line(run.model + " on " + device.description) + "\n");
    blocks.push_back(device.pick ? pick_text(run, *device.pick) : "");
    for (const auto& note : device.notes) {
      blocks.back() += paragraph("Note", note);
    }
    blocks.push_back(evidence_text(device));
  }
  if (run.devices.empty()) {
    blocks.push_back(one_line(run.model) + "\n");
  }
  for (const auto& notice : run.notices) {
    blocks.push_back(one_line(notice) + "\n");
  }
  if (std::ranges::any_of(saved.run.trials, [](const Trial& trial) { return trial.failure.has_value(); })) {
    blocks.push_back(run.sections.back().insights.front() + " The report says why.\n");
  }
  return printable(join_present(blocks, "\n"));
}

std::string workload_text(const Workload& workload) {
  if (workload.requests == 0) {
    return fmt::format("{} tokens in and {} out", workload.prompt_tokens, workload.generate_tokens);
  }
  return fmt::format("{} with a median of {} tokens in ({} shared) and {} out", counted(workload.requests, "request"),
                     workload.prompt_tokens, workload.shared_prefix_tokens, workload.generate_tokens);
}

std::string terminal_overview(const std::vector<SavedRun>& runs) {
  return table_text(overview_section(runs).table);
}

std::string trials_table(const std::vector<Trial>& trials) {
  return table_text(bench_table(trials));
}

} // namespace armdyno::report
