#pragma once

#include "results/run.hpp"

#include <functional>
#include <variant>

// All that a report says, as plain text and numbers. The terminal, Markdown and HTML only lay it out.
namespace armdyno::report {

enum class Tone { plain, pick, muted, bad };
enum class Align { left, right };

struct Column {
  std::string title;
  Align align = Align::left;
};

struct Cell {
  std::string text;            // empty if unknown
  std::optional<double> value; // what it sorts by, if not by its text
};

struct Row {
  std::vector<Cell> cells;
  Tone tone = Tone::plain;
};

struct Table {
  std::vector<Column> columns;
  std::vector<Row> rows;
};

// A limit or a reference, drawn across a chart.
struct Marker {
  double value = 0;
  std::string label;
};

struct Bar {
  std::string label;
  std::string detail;
  Cell figure;
  std::optional<Interval> interval;
  Tone tone = Tone::plain;
};

struct BarChart {
  std::string title;
  std::vector<Bar> bars;
  std::vector<Marker> markers;
  double baseline = 0; // where the bars start
  double reach = 0;    // where the scale ends; 0 fits it to the bars
};

struct Point {
  double x = 0;
  double y = 0;
  std::string label; // drawn beside it
  std::string detail;
  Tone tone = Tone::plain;
};

struct Line {
  std::string label;
  std::vector<Point> points;
  Tone tone = Tone::plain;
};

enum class Origin { zero, fitted };

struct Plot {
  std::string title; // of the y axis too
  std::string x_title;
  Origin y_origin = Origin::zero;
  std::vector<Line> lines;
  std::vector<Point> points;
  std::optional<Marker> x_limit;
};

// The type of each matrix: a row for each kind, holding its layers in order.
struct Recipe {
  struct Tensor {
    std::string name;
    std::optional<int> layer;
    size_t type = 0; // in `types`
  };
  struct Kind {
    std::string name;
    std::vector<Tensor> tensors;
  };
  std::vector<std::string> types; // most bytes first
  std::vector<Kind> kinds;
};

using Chart = std::variant<BarChart, Plot, Recipe>;

struct Section {
  std::string id;
  std::string title;
  std::vector<std::string> insights;
  std::vector<Chart> charts;
  Table table; // the charts' figures, if it has charts
  std::vector<Answer> answers;
  std::string note;
};

// Reads as "decode 31.0 ± 0.6 tok/s (28.1 after 5 min)".
struct Figure {
  std::string label;
  std::string value; // empty if unknown
  std::string unit;
  std::string detail;
};

struct Remark {
  std::string label;
  std::string text;
  std::string code; // to paste, after the text; always our own, never the user's
};

struct PickView {
  std::string lead;          // the wait and the answers; empty without the app's requests
  Table requests;            // the same for each file
  std::string against_stock; // empty if the user gave the only file
  std::vector<Figure> file_figures;
  std::string command; // empty unless the runtime is the server
  std::string basis;   // where the device's figures come from
  std::vector<Figure> device_figures;
  std::vector<Remark> remarks;
};

struct DeviceView {
  std::string name;
  std::string description;
  std::optional<PickView> pick;
  std::vector<std::string> notes; // about the conditions
  std::vector<Section> sections;
};

struct RunView {
  std::string model;
  std::string provenance;
  std::string gguf; // the path to ship; empty without a recommendation
  std::vector<std::string> notices;
  std::vector<DeviceView> devices;
  std::vector<Section> sections; // those that hold for every device
};

struct ReportView {
  std::string title;
  std::optional<Section> overview; // of several models or devices
  std::vector<RunView> runs;
};

// `folder` is the run's, as the reader should see it.
RunView view_run(const Run& run, const std::filesystem::path& folder);
// Paths are given from `folder`, where the report is saved.
ReportView view_report(const std::vector<SavedRun>& runs, const std::filesystem::path& folder);
Section overview_section(const std::vector<SavedRun>& runs);

// Near the top of every report, to tell it from the user's own files.
constexpr std::string_view k_signature = "<!-- Written by armdyno -->";

// What `render` makes of each run, joined in order. Runs are rendered in parallel.
std::string each_run(const ReportView& view, const std::function<std::string(const RunView&)>& render);

std::string to_markdown(const ReportView& view);
std::string to_html(const ReportView& view);

} // namespace armdyno::report
