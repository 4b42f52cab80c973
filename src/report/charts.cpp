// Charts are HTML and SVG placed in percentages, so that they fit any width with text at its own size.

#include "report/markup.hpp"

#include <algorithm>
#include <cmath>

namespace armdyno::report {
namespace {

constexpr size_t k_colours = 6; // c0 to c5 in the style sheet

struct Scale {
  double low = 0;
  double high = 1;
  std::vector<double> ticks;

  double percent(double value) const { return std::clamp(100 * (value - low) / (high - low), 0.0, 100.0); }
};

// Holds all of `values` between round numbers, in at most seven steps.
Scale round_scale(std::vector<double> values, Origin origin) {
  if (origin == Origin::zero || values.empty()) {
    values.push_back(0);
  }
  const auto [least, most] = std::ranges::minmax(values);
  const double rough_step = (most > least ? most - least : 1) / 5;
  const double decade = std::pow(10, std::floor(std::log10(rough_step)));
  const double digit = rough_step / decade;
  const double step = decade * (digit > 5 ? 10 : digit > 2 ? 5 : digit > 1 ? 2 : 1);
  Scale scale{std::floor(least / step) * step};
  for (int i = 0; i < 2 || (i < 8 && scale.ticks.back() < most); ++i) {
    scale.ticks.push_back(scale.low + i * step);
  }
  scale.high = scale.ticks.back();
  return scale;
}

// A wild interval runs off the scale rather than squeezing every bar.
double reach_of(const BarChart& chart) {
  double reach = 1e-9;
  for (const auto& bar : chart.bars) {
    const double value = bar.figure.value.value_or(0);
    reach = std::max({reach, value, bar.interval ? std::min(bar.interval->high, 1.5 * value) : 0});
  }
  for (const auto& marker : chart.markers) {
    reach = std::max(reach, marker.value);
  }
  return chart.reach > 0 ? chart.reach : reach;
}

Markup draw_axes(const Plot& plot, const Scale& x, const Scale& y) {
  Markup axes;
  if (plot.x_limit) {
    axes += html(R"(<rect class="allowed" width="{0:.2f}%" height="100%"/>)"
                 R"(<line class="limit" x1="{0:.2f}%" x2="{0:.2f}%" y2="100%"/>)"
                 R"(<text class="limit" x="{0:.2f}%" y="-7">{1} {2:g}</text>)",
                 x.percent(plot.x_limit->value), plot.x_limit->label, plot.x_limit->value);
  }
  for (const double tick : y.ticks) {
    axes += html(R"(<line class="grid" x2="100%" y1="{0:.2f}%" y2="{0:.2f}%"/>)"
                 R"(<text class="y" x="-12" y="{0:.2f}%" dy=".35em">{1:g}</text>)",
                 100 - y.percent(tick), tick);
  }
  for (const double tick : x.ticks) {
    axes += html(R"(<text class="x" x="{:.2f}%" y="100%" dy="19">{:g}</text>)", x.percent(tick), tick);
  }
  axes += html(R"(<text class="x" x="50%" y="100%" dy="39">{}</text>)", plot.x_title);
  return axes;
}

Markup draw_point(const Point& point, const Scale& x, const Scale& y) {
  const double left = x.percent(point.x);
  const double top = 100 - y.percent(point.y);
  const int radius = point.label.empty() ? 3 : point.tone == Tone::pick ? 8 : 6;
  Markup dot = html(R"(<circle class="{}" cx="{:.2f}%" cy="{:.2f}%" r="{}"><title>{}</title></circle>)", point.tone,
                    left, top, radius, point.detail);
  if (!point.label.empty()) {
    dot += html(R"(<text class="name {}" x="{:.2f}%" y="{:.2f}%" dx="9" dy="-8">{}</text>)", point.tone, left, top,
                point.label);
  }
  return dot;
}

} // namespace

Markup draw(const BarChart& chart) {
  const Scale scale{0, reach_of(chart)};
  Markup markers;
  Markup legend;
  for (size_t i = 0; i < chart.markers.size(); ++i) {
    markers += html(R"(<i class="marker m{}" style="left:{:.1f}%"></i>)", i, scale.percent(chart.markers[i].value));
    legend += html(R"(<span><i class="marker m{}"></i>{}</span>)", i, chart.markers[i].label);
  }
  Markup bars;
  for (const auto& bar : chart.bars) {
    const auto span = [&](std::string_view kind, double from, double to) {
      return html(R"(<i class="{}" style="left:{:.1f}%;right:{:.1f}%"></i>)", kind, scale.percent(std::min(from, to)),
                  100 - scale.percent(std::max(from, to)));
    };
    Markup shape = span("fill", chart.baseline, bar.figure.value.value_or(chart.baseline));
    if (bar.interval) {
      shape +=
          span(bar.interval->high > scale.high ? "interval cut" : "interval", bar.interval->low, bar.interval->high);
    }
    bars += html(R"(<div class="bar {0}"><span>{1} <small>{2}</small></span><b>{3}</b>)"
                 R"(<div class="track">{4}{5}</div></div>)",
                 bar.tone, bar.label, bar.detail, bar.figure.value ? bar.figure.text : "unknown", shape, markers);
  }
  return html(R"(<figure><figcaption>{}<span class="legend">{}</span></figcaption>{}</figure>)", chart.title, legend,
              bars);
}

Markup draw(const Plot& plot) {
  std::vector<double> xs{plot.x_limit ? plot.x_limit->value : 0};
  std::vector<double> ys;
  const auto include = [&](const std::vector<Point>& points) {
    for (const auto& point : points) {
      xs.push_back(point.x);
      ys.push_back(point.y);
    }
  };
  include(plot.points);
  for (const auto& line : plot.lines) {
    include(line.points);
  }
  const Scale x = round_scale(xs, Origin::zero);
  const Scale y = round_scale(ys, plot.y_origin);

  Markup lines;
  Markup legend;
  for (size_t i = 0; i < plot.lines.size(); ++i) {
    const Line& line = plot.lines[i];
    const std::string colour =
        line.tone == Tone::plain ? fmt::format("c{}", 1 + i % (k_colours - 1)) : std::string(in_markup(line.tone));
    Markup path;
    for (const auto& point : line.points) {
      path += html("{:.2f},{:.2f} ", x.percent(point.x), 100 - y.percent(point.y));
    }
    lines = html(R"(<polyline class="{}" points="{}"/>{})", colour, path, lines); // the first ends up on top
    legend += html(R"(<span><i class="stroke {}"></i>{}</span>)", colour, line.label);
  }
  if (std::ranges::any_of(plot.points, [](const Point& point) { return point.label.empty(); })) {
    legend += html(R"(<span><i class="dot muted"></i>other builds and settings</span>)");
  }
  Markup dots;
  for (const auto& point : plot.points) {
    dots += draw_point(point, x, y);
  }
  return html(R"(<figure><figcaption>{0}</figcaption><div class="plot"><svg role="img" aria-label="{0}, by {1}">{2})"
              R"(<svg viewBox="0 0 100 100" preserveAspectRatio="none">{3}</svg>{4}</svg></div>)"
              R"(<div class="legend">{5}</div></figure>)",
              plot.title, plot.x_title, draw_axes(plot, x, y), lines, dots, legend);
}

Markup draw(const Recipe& recipe) {
  Markup legend;
  for (size_t type = 0; type < recipe.types.size(); ++type) {
    legend += html(R"(<span><i class="swatch c{}"></i>{}</span>)", type % k_colours, recipe.types[type]);
  }
  Markup rows;
  for (const auto& kind : recipe.kinds) {
    Markup cells;
    for (const auto& tensor : kind.tensors) {
      cells += html(R"(<i class="c{}" title="{}: {}"></i>)", tensor.type % k_colours, tensor.name,
                    recipe.types[tensor.type]);
    }
    rows += html("<span>{}</span><div>{}</div>", kind.name, cells);
  }
  return html(R"(<figure><figcaption>Type of each matrix<span class="legend">{}</span></figcaption>)"
              R"(<div class="recipe">{}</div></figure>)",
              legend, rows);
}

} // namespace armdyno::report
