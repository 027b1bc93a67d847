#include "train/trackers/report_confusions.h"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

#include "io/charts/label.h"
#include "io/charts/svg_chart.h"

namespace stoker {
namespace {

constexpr int64_t kMaxShownClasses = 25;

at::Tensor most_confused_classes(const at::Tensor& counts) {
  const at::Tensor mistakes = counts.sum(0) + counts.sum(1) - (2 * counts.diagonal());
  const at::Tensor worst_first = mistakes.argsort(/*stable=*/true, 0, /*descending=*/true);
  return std::get<0>(worst_first.slice(0, 0, kMaxShownClasses).sort());
}

/// The shade follows the root of the row's share, so that a few mistakes are still visible.
std::string confusion_cell(int64_t count, int64_t row_total, bool is_right) {
  if (count == 0) {
    return "<td></td>";
  }
  const double shade = 60 * std::sqrt(static_cast<double>(count) / static_cast<double>(row_total));
  return fmt::format(R"(<td class="{}" style="--shade:{:.0f}%">{}</td>)", is_right ? "c0" : "c1", shade, count);
}

}  // namespace

std::string render_confusions(const ConfusionMatrix& matrix, std::string_view split, int64_t step) {
  const at::Tensor counts = matrix.counts();
  const at::Tensor row_totals = counts.sum(1);
  if (!row_totals.any().item<bool>()) {
    return "";
  }
  const at::Tensor chosen = most_confused_classes(counts);
  const at::IntArrayRef classes(chosen.const_data_ptr<int64_t>(), static_cast<size_t>(chosen.numel()));
  const auto cells = counts.accessor<int64_t, 2>();
  std::string head;
  std::string rows;
  for (const int64_t label : classes) {
    const std::string name = escape_markup(printable_label(matrix.class_names().at(static_cast<size_t>(label)), 24));
    const auto total = row_totals[label].item<int64_t>();
    head += fmt::format("<th><span>{}</span></th>", name);
    rows += fmt::format("<tr><th>{}</th>", name);
    for (const int64_t guess : classes) {
      rows += confusion_cell(cells[label][guess], total, label == guess);
    }
    const double recall = 100 * static_cast<double>(cells[label][label]) / static_cast<double>(total);
    rows += fmt::format("<th>{}</th></tr>\n", total > 0 ? fmt::format("{:.0f}%", recall) : "");
  }
  return fmt::format(
      R"(<article class="card confusions"><h3>{} at step {}</h3><small>A row is a true class, and a column a predicted one.{}</small>
<table><thead><tr><th></th>{}<th><span>recall</span></th></tr></thead><tbody>{}</tbody></table></article>)",
      escape_markup(printable_label(split, 80)), step,
      chosen.numel() < counts.size(0)
          ? fmt::format(" These are the {} most confused of {} classes.", chosen.numel(), counts.size(0))
          : "",
      head, rows);
}

}  // namespace stoker
