#include "train/trackers/report_page.h"

#include <algorithm>
#include <array>
#include <filesystem>

#include <fmt/format.h>

#include "core/arguments/argument_table.h"
#include "core/json/json_values.h"
#include "core/messages/text.h"
#include "io/charts/svg_chart.h"
#include "runtime/platform/paths.h"
#include "train/step/step_times.h"
#include "train/trackers/report_assets.h"

namespace stoker {
namespace {

constexpr size_t kMaxCharts = 24;
constexpr size_t kMaxLinesPerChart = 4;

/// Returns the length of the prefix that an evaluation gave `name`, or 0.
size_t evaluation_prefix_length(const std::string& name) {
  for (const std::string_view prefix : {"eval_", "train_set_"}) {
    if (name.starts_with(prefix)) {
      return prefix.size();
    }
  }
  return 0;
}

/// The run's totals and speeds are read from the table, not from a curve.
bool is_plotted(const std::string& name) {
  const bool is_total = name.starts_with("train_") && evaluation_prefix_length(name) == 0;
  return !is_total && !name.starts_with(kStepTimePrefix) && !name.ends_with("_runtime") &&
         !name.ends_with("_per_second");
}

std::string chart_title_for(const std::string& name) {
  if (name == "loss" || (evaluation_prefix_length(name) > 0 && name.ends_with("_loss"))) {
    return "Loss";
  }
  if (name.starts_with("learning_rate")) {
    return "Learning rate";
  }
  if (name == "grad_norm") {
    return "Gradient norm";
  }
  return name.substr(evaluation_prefix_length(name));
}

/// Orders the charts: the loss, then the evaluation metrics, then the optimizer's metrics.
int chart_rank(const Chart& chart) {
  if (chart.title == "Loss") {
    return 0;
  }
  return chart.title == "Learning rate" || chart.title == "Gradient norm" ? 2 : 1;
}

std::optional<double> best_step(const TrainerState& state) {
  if (!state.best_global_step) {
    return std::nullopt;
  }
  return static_cast<double>(*state.best_global_step + state.logged_step() - state.global_step);
}

std::vector<Chart> plan_charts(const ReportContent& content, const TrainerState& state) {
  const auto now = static_cast<double>(state.logged_step());
  const int64_t steps_left = content.status == RunStatus::Running ? state.max_steps - state.global_step : 0;
  std::vector<Chart> charts;
  for (const bool of_evaluation : {false, true}) {  // Training first, so that it has the same colour in every chart.
    for (const auto& [name, curve] : content.curves) {
      if ((evaluation_prefix_length(name) > 0) != of_evaluation || !is_plotted(name) || curve.points().empty()) {
        continue;
      }
      const std::string title = chart_title_for(name);
      auto chart = std::ranges::find_if(
          charts, [&](const Chart& each) { return each.title == title && each.lines.size() < kMaxLinesPerChart; });
      if (chart == charts.end()) {
        chart = charts.insert(chart, {.title = title,
                                      .x_end = now + static_cast<double>(std::max<int64_t>(steps_left, 0)),
                                      .marked_x = best_step(state),
                                      .allows_log_scale = title != "Learning rate"});
      }
      const size_t least_colour = chart->lines.empty() ? 0 : chart->lines.back().colour + 1;
      chart->lines.push_back({name, &curve, std::max<size_t>(least_colour, of_evaluation ? 1 : 0) % kMaxLinesPerChart});
    }
  }
  std::ranges::stable_sort(charts, {}, chart_rank);
  return charts;
}

std::string render_charts(const ReportContent& content, const TrainerState& state) {
  const std::vector<Chart> charts = plan_charts(content, state);
  if (charts.empty() || state.logged_step() == 0) {
    return "";
  }
  std::string html = R"(<section class="cards">)";
  bool has_bands = false;
  for (size_t i = 0; i < std::min(charts.size(), kMaxCharts); ++i) {
    html += fmt::format(R"(<figure class="card"><figcaption><h3>{}</h3>)", escape_markup(charts[i].title));
    for (const ChartLine& line : charts[i].lines) {
      html += fmt::format(R"(<span class="c{}">{} {}</span>)", line.colour, escape_markup(line.name),
                          format_figure(line.curve->last().mean));
      has_bands = has_bands || line.curve->readings_per_point() > 1;
    }
    html += fmt::format("</figcaption>{}</figure>\n", to_svg(charts[i]));
  }
  return html +
         fmt::format(R"(</section><p class="note">The horizontal axis is the step.{}{}</p>)",
                     has_bands
                         ? " A line within a band is the mean of neighbouring readings, and the band is their range."
                         : "",
                     charts.size() > kMaxCharts ? " There are more figures than charts; the table has the rest." : "");
}

std::string tile(std::string_view label, std::string_view value, std::string_view remark = "") {
  return fmt::format(R"(<div class="card"><small>{}</small><b>{}</b><small>{}</small></div>)", escape_markup(label),
                     escape_markup(value), escape_markup(remark));
}

std::string render_tiles(const ReportContent& content, const TrainerState& state) {
  std::string html;
  if (content.status != RunStatus::Evaluated) {
    html += tile("Step", std::to_string(state.global_step),
                 state.max_steps > 0 ? fmt::format("of {}", state.max_steps) : "");
  }
  if (state.epoch > 0) {
    html += tile("Epoch", fmt::format("{:.2f}", state.epoch));
  }
  for (const auto& [name, label] : {std::pair("loss", "Training loss"), {"eval_loss", "Evaluation loss"}}) {
    if (const auto found = content.curves.find(name);
        found != content.curves.end() && !found->second.points().empty()) {
      html += tile(label, format_figure(found->second.last().mean),
                   fmt::format("at step {:.0f}", found->second.last().step));
    }
  }
  if (const std::optional<double> step = best_step(state); step && state.best_metric) {
    html += tile("Best " + (state.best_metric_name.empty() ? "metric" : state.best_metric_name),
                 format_figure(*state.best_metric), fmt::format("at step {:.0f}", *step));
  }
  if (state.skipped_updates > 0) {
    html += tile("Skipped updates", std::to_string(state.skipped_updates), "for a NaN or an infinity");
  }
  return fmt::format(R"(<section class="tiles">{}</section>)", html);
}

std::string row(std::string_view name, std::string_view value) {
  return fmt::format("<tr><td>{}</td><td>{}</td></tr>\n", escape_markup(name), escape_markup(value));
}

std::string render_confusion_matrices(const ReportContent& content) {
  std::string html;
  for (const auto& [split, card] : content.confusions) {
    html += card;
  }
  return html.empty() ? "" : "<h2>Confusion matrix</h2>" + html;
}

std::string render_texts(const ReportContent& content) {
  std::string html;
  for (const auto& [name, text] : content.texts) {
    html += fmt::format("<article class=\"card\"><h3>{}</h3><pre>\n{}</pre></article>", escape_markup(name),
                        escape_markup(text));
  }
  return html.empty() ? "" : fmt::format(R"(<h2>Text</h2><section class="cards">{}</section>)", html);
}

/// Renders the whole run's step times once it has ended, and until then the latest logged ones.
std::string render_step_times(const ReportContent& content) {
  std::vector<std::pair<std::string_view, double>> phases;
  double total = 0;
  for (const std::string_view phase : kStepPhaseNames) {
    const std::string_view of_run = content.status == RunStatus::Finished ? "train_" : "";
    const auto found = content.curves.find(fmt::format("{}{}{}", of_run, kStepTimePrefix, phase));
    if (found != content.curves.end()) {
      total += phases.emplace_back(phase, found->second.last().mean).second;
    }
  }
  if (total <= 0) {
    return "";
  }
  std::string rows;
  for (const auto& [phase, time] : phases) {
    rows +=
        fmt::format(R"(<tr><td>{0}</td><td><meter value="{1:.3f}"></meter></td><td>{2:.0f}%</td><td>{3} ms</td></tr>)",
                    phase, time / total, 100 * time / total, format_figure(time));
  }
  return fmt::format(R"(<article class="card"><h3>Time of a step: {} ms</h3><table>{}</table></article>)",
                     format_figure(total), rows);
}

std::string render_tables(const ReportContent& content, const TrainingArguments& args) {
  std::string figures;
  for (const auto& [name, curve] : content.curves) {
    figures += row(name, curve.points().empty() ? "not finite" : format_figure(curve.last().mean));
  }
  const TrainingArguments defaults;
  std::string changed;
  std::string unchanged;
  for (const ArgumentField& field : argument_table()) {
    const nlohmann::json value = field.get(args);
    const auto unused = content.unused_arguments.find(field.name);
    const std::string remark =
        unused != content.unused_arguments.end() ? fmt::format(" (not used: {})", unused->second) : "";
    (value == field.get(defaults) ? unchanged : changed) += row(field.name, shorten(as_plain_text(value)) + remark);
  }
  return fmt::format(R"(<h2>Details</h2><section class="cards">{}
<article class="card"><h3>Latest figures</h3><table>{}</table></article>
<article class="card"><h3>Settings</h3><table>{}</table>
<details><summary>Left at their defaults</summary><table>{}</table></details></article></section>)",
                     render_step_times(content), figures, changed, unchanged);
}

}  // namespace

std::string render_report(const ReportContent& content, const TrainingArguments& args, const TrainerState& state) {
  constexpr std::array kStatusNames = {"evaluated", "running", "finished", "interrupted", "failed"};
  const std::filesystem::path folder =
      (std::filesystem::absolute(args.output_dir) / "").lexically_normal().parent_path();
  return fmt::format(
      R"(<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">{refresh}
<title>{title} ({status})</title><style>{style}</style></head>
<body><header><h1>{title}</h1><span class="status {status}">{status}</span></header>
{body}
<div id="readout" class="card" hidden></div><script>{script}</script></body></html>
)",
      fmt::arg("refresh", content.status == RunStatus::Running ? R"(<meta http-equiv="refresh" content="15">)" : ""),
      fmt::arg("title", escape_markup(to_utf8(folder.filename()))),
      fmt::arg("status", kStatusNames.at(static_cast<size_t>(content.status))), fmt::arg("style", kReportStyle),
      fmt::arg("script", kReportScript),
      fmt::arg("body", render_tiles(content, state) + render_charts(content, state) +
                           render_confusion_matrices(content) + content.images.render() + content.attention.render() +
                           render_texts(content) + render_tables(content, args)));
}

}  // namespace stoker
