#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/charts/curve.h"

namespace stoker {

/// Makes text safe between tags and inside quoted attributes, in HTML and SVG.
std::string escape_markup(std::string_view text);

struct ChartLine {
  std::string name;
  const Curve* curve;
  size_t colour;
  /// In a chart of many runs, this numbers the line's run, and the line has no band.
  std::optional<size_t> run{};
  /// A faint line is only a background: it has no readings, and the y axis need not hold it.
  bool is_faint = false;
};

struct ScatterPoint {
  /// Where the x axis has categories, this is the position of one.
  double x;
  double y;
  size_t colour;
  size_t run;
  std::string tooltip;
};

struct ScatterPlot {
  std::string title{};
  std::vector<ScatterPoint> points{};
  std::vector<std::string> categories{};
};

struct Chart {
  std::string title{};
  std::vector<ChartLine> lines{};
  /// The x axis runs from step 0 to here.
  double x_end = 1;
  /// Makes the x axis logarithmic, from here.
  std::optional<double> log_x_start{};
  /// This position gets a line with a label.
  std::optional<double> marked_x{};
  std::string mark_label = "best";
  /// Allows a logarithmic y axis if the values span orders of magnitude.
  bool allows_log_scale = false;
};

/// Returns an <svg> element that the page's style sheet colours: a line has the class `c<colour>`.
std::string to_svg(const Chart& chart);
std::string to_svg(const ScatterPlot& plot);
/// Returns a standalone file with its own title and style, in which the first line is the paler one.
std::string to_svg_file(const Chart& chart);

}  // namespace stoker
