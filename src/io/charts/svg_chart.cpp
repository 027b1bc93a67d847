#include "io/charts/svg_chart.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "io/charts/label.h"
#include "io/files/encoding.h"

namespace stoker {
namespace {

constexpr double kWidth = 520;
constexpr double kHeight = 250;
constexpr double kLeft = 54;
constexpr double kRight = kWidth - 20;
constexpr double kTop = 18;
constexpr double kBottom = kHeight - 26;

struct Axis {
  double low;
  double high;
  double from_pixel;
  double to_pixel;
  bool is_log = false;

  double pixel(double value) const {
    const double shown = std::clamp(value, low, high);
    const double share =
        is_log ? (std::log(shown) - std::log(low)) / (std::log(high) - std::log(low)) : (shown - low) / (high - low);
    return std::lerp(from_pixel, to_pixel, share);
  }

  /// Returns a few round values within the axis, at least `least_gap` apart.
  std::vector<double> ticks(double least_gap = 0) const {
    std::vector<double> values;
    const double from = is_log ? std::log10(low) : low;
    const double to = is_log ? std::log10(high) : high;
    const double rough = std::max((to - from) / 6, is_log ? 1 : least_gap);
    const double unit = std::pow(10, std::floor(std::log10(rough)));
    const auto multiples = {1.0, 2.0, 5.0, 10.0};
    const double gap = unit * *std::ranges::find_if(multiples, [&](double m) { return m * unit >= rough || m == 10; });
    for (int i = 0; i < 8 && (std::ceil(from / gap) + i) * gap <= to; ++i) {
      const double tick = ((std::ceil(from / gap) + i) * gap) + 0.0;  // Adding 0 turns -0 into 0.
      values.push_back(is_log ? std::pow(10, tick) : tick);
    }
    return values;
  }
};

/// Returns an upright axis with a margin around these values. It is logarithmic if their ratio is above `log_ratio`.
Axis axis_around(double low, double high, double log_ratio) {
  low = std::clamp(low, -1e300, 1e300);
  high = std::clamp(high, -1e300, 1e300);
  if (low > 1e-300 && high / low > log_ratio) {
    return {.low = low / 1.2, .high = high * 1.2, .from_pixel = kBottom, .to_pixel = kTop, .is_log = true};
  }
  const bool is_flat = high - low <= (1e-9 * std::abs(high)) + 1e-300;
  const double margin = is_flat ? std::max(std::abs(high) * 0.1, high == 0 ? 1 : 1e-290) : (high - low) * 0.05;
  return {.low = low >= 0 ? std::max(low - margin, 0.0) : low - margin,
          .high = high + margin,
          .from_pixel = kBottom,
          .to_pixel = kTop};
}

Axis value_axis(const Chart& chart) {
  double low = HUGE_VAL;
  double high = -HUGE_VAL;
  for (const ChartLine& line : chart.lines) {
    for (const Curve::Point& point : line.curve->points()) {
      low = std::min(low, line.run ? point.mean : point.low);
      high = line.is_faint ? high : std::max(high, line.run ? point.mean : point.high);
    }
  }
  return axis_around(low, std::max(low, high), chart.allows_log_scale ? 100 : HUGE_VAL);
}

std::string step_label(double step) {
  if (step >= 1e6) {
    return fmt::format("{:g}M", step / 1e6);
  }
  return step >= 1e4 ? fmt::format("{:g}k", step / 1e3) : fmt::format("{:g}", step);
}

using Labels = std::vector<std::pair<double, std::string>>;

Labels step_labels(const Axis& x) {
  Labels labels;
  for (const double step : x.ticks(/*least_gap=*/1)) {
    labels.emplace_back(step, step_label(step));
  }
  return labels;
}

/// A crowded axis names only some of its categories.
Labels scatter_labels(const Axis& x, const std::vector<std::string>& categories) {
  Labels labels;
  for (const double value : categories.empty() ? x.ticks() : std::vector<double>()) {
    labels.emplace_back(value, fmt::format("{:.4g}", value));
  }
  const size_t shown = std::min<size_t>(categories.size(), 8);
  for (size_t i = 0; i < categories.size(); i += (categories.size() + shown - 1) / shown) {
    labels.emplace_back(static_cast<double>(i), printable_label(categories[i], 64 / shown));
  }
  return labels;
}

std::string draw_axes(const Axis& x, const Labels& x_labels, const Axis& y) {
  std::string svg;
  for (const double value : y.ticks()) {
    svg += fmt::format(
        R"(<path class="grid" d="M{0} {2:.1f}H{1}"/><text x="{3}" y="{2:.1f}" dy="4" text-anchor="end">{4:.5g}</text>)",
        kLeft, kRight, y.pixel(value), kLeft - 6, value);
  }
  for (const auto& [position, label] : x_labels) {
    svg += fmt::format(R"(<text x="{:.1f}" y="{}" text-anchor="middle">{}</text>)", x.pixel(position), kBottom + 18,
                       escape_markup(label));
  }
  return svg + fmt::format(R"(<path class="axis" d="M{} {}H{}"/>)", kLeft, kBottom, kRight);
}

std::string draw_line(const ChartLine& line, const Axis& x, const Axis& y) {
  const std::vector<Curve::Point>& points = line.curve->points();
  const auto trace = [&](const auto& range, double Curve::Point::* value) {
    std::string pairs;
    for (const Curve::Point& point : range) {
      pairs += fmt::format("{:.1f},{:.1f} ", x.pixel(point.step), y.pixel(point.*value));
    }
    return pairs;
  };
  std::string readings;  // The page shows these under the pointer.
  for (const Curve::Point& point : points) {
    readings += fmt::format("{:.0f}:{:.4g} ", point.step, point.mean);
  }
  std::string svg = fmt::format(R"(<g class="c{}" data-name="{}"{}{}>)", line.colour, escape_markup(line.name),
                                line.run ? fmt::format(R"( data-run="{}")", *line.run) : "",
                                line.is_faint ? "" : fmt::format(R"( data-readings="{}")", readings));
  if (line.curve->readings_per_point() > 1 && !line.run) {
    svg += fmt::format(R"(<polygon points="{}{}"/>)", trace(points, &Curve::Point::high),
                       trace(std::vector(points.rbegin(), points.rend()), &Curve::Point::low));
  }
  svg += fmt::format(R"(<polyline points="{}"/>)", trace(points, &Curve::Point::mean));
  for (size_t i = 0; points.size() <= (line.is_faint ? 1 : 25) && i < points.size(); ++i) {
    svg +=
        fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="2.6"/>)", x.pixel(points[i].step), y.pixel(points[i].mean));
  }
  return svg + "</g>";
}

std::string open_svg(std::string_view title) {
  return fmt::format(R"(<svg viewBox="0 0 {} {}" role="img" aria-label="{}">)", kWidth, kHeight, escape_markup(title));
}

}  // namespace

std::string escape_markup(std::string_view text) {
  std::string escaped;
  for (const char c : with_valid_utf8(text)) {
    const bool is_special = std::string_view("&<>\"'\0", 6).find(c) != std::string_view::npos;
    escaped += is_special ? fmt::format("&#{};", static_cast<int>(c)) : std::string(1, c);
  }
  return escaped;
}

std::string to_svg(const Chart& chart) {
  const Axis x{.low = chart.log_x_start.value_or(0),
               .high = chart.log_x_start ? chart.x_end : std::max(chart.x_end, 1.0),
               .from_pixel = kLeft,
               .to_pixel = kRight,
               .is_log = chart.log_x_start.has_value()};
  const Axis y = value_axis(chart);
  std::string svg = open_svg(chart.title) + draw_axes(x, step_labels(x), y);
  if (chart.marked_x) {
    svg += fmt::format(
        R"(<g class="best"><path d="M{0:.1f} {1}V{2}"/><text x="{0:.1f}" y="{3}" text-anchor="middle">{4}</text></g>)",
        x.pixel(*chart.marked_x), kTop, kBottom, kTop - 5, escape_markup(chart.mark_label));
  }
  for (const ChartLine& line : chart.lines) {
    svg += draw_line(line, x, y);
  }
  return svg + "</svg>";
}

std::string to_svg(const ScatterPlot& plot) {
  const auto [left, right] = std::ranges::minmax(plot.points, {}, &ScatterPoint::x);
  const auto [bottom, top] = std::ranges::minmax(plot.points, {}, &ScatterPoint::y);
  Axis x =
      plot.categories.empty()
          ? axis_around(left.x, right.x, 20)
          : Axis{
                .low = -0.5, .high = static_cast<double>(plot.categories.size()) - 0.5, .from_pixel = 0, .to_pixel = 0};
  x.from_pixel = kLeft;
  x.to_pixel = kRight;
  const Axis y = axis_around(bottom.y, top.y, 20);
  std::string svg = open_svg(plot.title) + draw_axes(x, scatter_labels(x, plot.categories), y);
  for (const ScatterPoint& point : plot.points) {
    svg += fmt::format(
        R"(<g class="c{}" data-run="{}"><circle cx="{:.1f}" cy="{:.1f}" r="4"><title>{}</title></circle></g>)",
        point.colour, point.run, x.pixel(point.x), y.pixel(point.y), escape_markup(point.tooltip));
  }
  return svg + "</svg>";
}

std::string to_svg_file(const Chart& chart) {
  constexpr std::string_view kStyle =
      "text { font: 11.5px sans-serif; fill: #5f6b7c; } .grid { stroke: #e3e7ed; } .axis { stroke: #5f6b7c; } "
      "polyline { fill: none; stroke: currentColor; stroke-width: 1.7; } circle, polygon { fill: currentColor; } "
      ".c0 { color: #b5cdf3; } .c1 { color: #2a6fdb; } .best path { stroke: #1a8a4a; stroke-dasharray: 4 3; } "
      ".best text { fill: #1a8a4a; }";
  return fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {0} {1}"><style>{2}</style><path fill="#fff" d="M0 0H{0}V{1}H0z"/>)"
      R"(<text x="{3}" y="16" text-anchor="middle">{4}</text><svg y="26" height="{5}">{6}</svg></svg>)"
      "\n",
      kWidth, kHeight + 30, kStyle, kWidth / 2, escape_markup(chart.title), kHeight, to_svg(chart));
}

}  // namespace stoker
