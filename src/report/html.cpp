#include "report/markup.hpp"
#include "util/text.hpp"

namespace armdyno::assets {
extern const std::string_view k_report_style;
extern const std::string_view k_report_script;
} // namespace armdyno::assets

namespace armdyno::report {
namespace {

Markup paragraphs(std::string_view kind, const std::vector<std::string>& texts) {
  Markup all;
  for (const auto& text : texts) {
    if (!text.empty()) {
      all += html(R"(<p class="{}">{}</p>)", kind, text);
    }
  }
  return all;
}

// End tags of cells and rows are optional, and would be a third of a large report.
Markup table_markup(const Table& table) {
  if (table.rows.empty()) {
    return {};
  }
  Markup head;
  for (const auto& column : table.columns) {
    head += html(R"(<th class="{}"><button>{}</button>)", column.align == Align::right ? "n" : "t", column.title);
  }
  Markup body;
  for (const auto& row : table.rows) {
    body += html("\n<tr class=\"{}\">", row.tone);
    for (size_t i = 0; i < row.cells.size(); ++i) {
      const Cell& cell = row.cells[i];
      if (cell.value) {
        body += html(R"(<td data-v="{:g}">{})", *cell.value, cell.text);
      } else if (cell.text.empty()) {
        body += html(R"(<td class="unknown {}">–)", table.columns[i].align == Align::right ? "n" : "t");
      } else {
        body += html("<td>{}", cell.text);
      }
    }
  }
  return html(R"(<div class="table" tabindex="0"><table><thead><tr>{}<tbody>{}</table></div>)", head, body);
}

Markup section_markup(const Section& section) {
  Markup body;
  for (const auto& chart : section.charts) {
    body += std::visit([](const auto& each) { return draw(each); }, chart);
  }
  const Markup table = table_markup(section.table);
  if (section.charts.empty()) {
    body = table;
  } else {
    body = html(R"(<div class="charts">{}</div>)", body);
    body += table.source.empty() ? table : html("<details><summary>As a table</summary>{}</details>", table);
  }
  for (const auto& answer : section.answers) {
    body += html(R"(<div class="answer"><h4>{}</h4><div><small>Original</small><p>{}</p></div>)"
                 R"(<div><small>The pick</small><p>{}</p></div></div>)",
                 answer.prompt, answer.original, answer.quantized);
  }
  const bool is_wide = section.charts.empty() && section.answers.empty();
  return html(R"(<section class="topic {} {}"><header><h3>{}</h3>{}{}</header><div>{}</div></section>)"
              "\n",
              section.id, is_wide ? "wide" : "split", section.title, paragraphs("insight", section.insights),
              paragraphs("note", {section.note}), body);
}

Markup figures_markup(const std::vector<Figure>& figures) {
  Markup all;
  for (const auto& figure : figures) {
    all += html(R"(<div><dt>{}</dt><dd><b class="{}">{}</b> {}<small>{}</small></dd></div>)", figure.label,
                figure.value.empty() ? "unknown" : "measured", figure.value.empty() ? "unknown" : figure.value,
                figure.unit, figure.detail);
  }
  return all;
}

// Each word is a box, or a browser would break the line after an option's hyphen.
Markup code_markup(std::string_view code) {
  Markup boxes;
  for (const auto word : split(code, ' ')) {
    boxes += html("{}<span>{}</span>", boxes.source.empty() ? "" : " ", word);
  }
  return code.empty() ? Markup() : html("<code>{}</code>", boxes);
}

Markup pick_markup(const RunView& run, const PickView& pick) {
  Markup remarks = html("<dt>Ship</dt><dd><code>{}</code></dd>", run.gguf);
  for (const auto& remark : pick.remarks) {
    remarks += html("<dt>{}</dt><dd>{} {}</dd>", remark.label, remark.text, code_markup(remark.code));
  }
  const Markup command =
      pick.command.empty()
          ? Markup()
          : html(R"(<div class="command">{}<button class="copy">Copy</button></div>)", code_markup(pick.command));
  return html(R"({}{}<dl class="figures">{}{}</dl><p class="note">{}</p>{}<dl class="remarks">{}</dl>)",
              paragraphs("lead", {pick.lead, pick.against_stock}), table_markup(pick.requests),
              figures_markup(pick.device_figures), figures_markup(pick.file_figures), pick.basis, command, remarks);
}

Markup summary_markup(const RunView& run) {
  Markup devices;
  for (const auto& device : run.devices) {
    devices += html(R"(<div class="device"><p class="on">on {}</p>{}{}</div>)", device.description,
                    device.pick ? pick_markup(run, *device.pick) : Markup(), paragraphs("notice", device.notes));
  }
  return html(R"(<div class="summary"><h2>{}</h2>{}{}</div>)", run.model, devices, paragraphs("notice", run.notices));
}

Markup evidence_markup(const RunView& run) {
  Markup all;
  const auto add = [&](const std::string& title, const std::vector<Section>& sections) {
    if (!sections.empty()) {
      all += html(R"(<h2 class="part">{}</h2>)", title);
    }
    for (const auto& section : sections) {
      all += section_markup(section);
    }
  };
  for (const auto& device : run.devices) {
    add("Measured on " + device.name, device.sections);
  }
  add("Files and trials", run.sections);
  all += html("<footer>{}</footer>", run.provenance);
  return all;
}

} // namespace

std::string to_html(const ReportView& view) {
  Markup body = view.overview ? section_markup(*view.overview) : Markup();
  body.source += each_run(view, [&](const RunView& run) {
    // A browser does not lay out closed details, so a hundred runs open about as fast as one.
    const Markup evidence = view.runs.size() == 1
                                ? evidence_markup(run)
                                : html(R"(<details class="evidence"><summary>Evidence for {}</summary>{}</details>)",
                                       run.model, evidence_markup(run));
    return html("<article>{}{}</article>\n", summary_markup(run), evidence).source;
  });
  return html(R"(<!doctype html>
{}
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{}">
<link rel="icon" href="data:,"><title>{} · armdyno</title><style>{}</style></head>
<body><nav><h1>armdyno <span>report</span></h1><button id="theme">Light / dark</button></nav>
<main>{}</main><script>{}</script></body></html>
)",
              Markup{std::string(k_signature)},
              "default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'unsafe-inline'", view.title,
              Markup{std::string(assets::k_report_style)}, body, Markup{std::string(assets::k_report_script)})
      .source;
}

} // namespace armdyno::report
