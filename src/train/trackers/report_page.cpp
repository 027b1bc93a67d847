#include "train/trackers/report_page.h"

#include <algorithm>
#include <climits>

#include <fmt/format.h>

#include "core/arguments/argument_table.h"
#include "core/json/json_values.h"
#include "core/messages/text.h"
#include "io/charts/svg_chart.h"
#include "train/step/step_times.h"
#include "train/trackers/page_parts.h"

namespace stoker {
namespace {

constexpr size_t kMaxCharts = 24;
constexpr size_t kMaxLinesPerChart = 4;

std::string chart_title_for(const std::string& name) {
  if (name == "loss" || (evaluation_prefix_length(name) > 0 && name.ends_with("_loss"))) {
    return "Loss";
  }
  if (name.starts_with("learning_rate")) {
    return "Learning rate";
  }
  return readable_title(name.substr(evaluation_prefix_length(name)));
}

/// Orders the metrics: the one that the run watches, the evaluations', the losses, the user's, and then the
/// optimizer's.
int importance_of(const std::string& name, const TrainerState& state) {
  if (name == state.best_metric_name) {
    return 0;
  }
  if (name.starts_with("learning_rate") || name == "grad_norm" || name == "loss_scale" || name == "skipped_updates") {
    return 5;
  }
  if (name.starts_with("eval_")) {
    return name.ends_with("_loss") ? 2 : 1;
  }
  return name == "loss" ? 3 : 4;
}

/// The loss comes before every metric but the one that the run watches.
int chart_rank(const Chart& chart, const TrainerState& state) {
  int rank = INT_MAX;
  for (const ChartLine& line : chart.lines) {
    rank = std::min(rank, 2 * importance_of(line.name, state));
  }
  return chart.title == "Loss" ? std::min(rank, 1) : rank;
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
  std::ranges::stable_sort(charts, {}, [&](const Chart& chart) { return chart_rank(chart, state); });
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
                     charts.size() > kMaxCharts ? " There are more metrics than charts; the table has the rest." : "");
}

std::string render_metric_tiles(const ReportContent& content, const TrainerState& state) {
  constexpr size_t kMaxTiles = 4;
  std::string html;
  if (const std::optional<double> step = best_step(state); step && state.best_metric) {
    html += tile("Best " + (state.best_metric_name.empty() ? "metric" : state.best_metric_name),
                 format_figure(*state.best_metric), fmt::format("at step {:.0f}", *step));
  }
  std::vector<std::string> names;
  for (const auto& [name, curve] : content.curves) {
    if (is_plotted(name) && !curve.points().empty() && importance_of(name, state) < 5 && name != "loss" &&
        !name.starts_with("loss_")) {
      names.push_back(name);
    }
  }
  std::ranges::stable_sort(names, {}, [&](const std::string& name) { return importance_of(name, state); });
  names.resize(std::min(names.size(), kMaxTiles));
  for (const std::string& name : names) {
    const Curve::Point& last = content.curves.at(name).last();
    html += tile(readable_title(name), format_figure(last.mean), fmt::format("at step {:.0f}", last.step));
  }
  if (const auto loss = content.curves.find("loss"); loss != content.curves.end() && !loss->second.points().empty()) {
    html += tile("Training loss", format_figure(loss->second.last().mean),
                 fmt::format("at step {:.0f}", loss->second.last().step));
  }
  return html;
}

std::string render_ending(const ReportContent& content, const TrainerState& state) {
  if (content.status == RunStatus::Running || content.status == RunStatus::Evaluated) {
    return "";
  }
  const bool has_failed = content.status == RunStatus::Failed;
  return fmt::format(R"(<p class="ending {}">The run {} at step {}: {}</p>)", name_of(content.status),
                     has_failed ? "failed" : "stopped", state.global_step,
                     escape_markup(state.stop_message.empty() ? "the application ended it without finish()"
                                                              : state.stop_message.substr(0, 2000)));
}

std::string render_tiles(const ReportContent& content, const TrainerState& state) {
  std::string html = render_metric_tiles(content, state);
  if (content.status != RunStatus::Evaluated) {
    html +=
        tile("Step", std::to_string(state.global_step),
             (state.max_steps > 0 ? fmt::format("of {}", state.max_steps) : "") +
                 (state.epoch > 0 ? fmt::format("{}epoch {:.2f}", state.max_steps > 0 ? ", " : "", state.epoch) : ""));
  }
  if (const auto speed = content.curves.find("train_tokens_per_second"); speed != content.curves.end()) {
    html += tile("Tokens a second", format_figure(speed->second.last().mean),
                 fmt::format("{} in all", state.num_input_tokens_seen));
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
  for (const auto& item : args.program_arguments.json().items()) {
    changed += row(item.key(), shorten(as_plain_text(item.value())));
  }
  for (const ArgumentField& field : argument_table()) {
    if (field.name == "program_arguments") {
      continue;
    }
    const nlohmann::json value = field.get(args);
    const auto unused = content.unused_arguments.find(field.name);
    const std::string remark =
        unused != content.unused_arguments.end() ? fmt::format(" (not used: {})", unused->second) : "";
    (value == field.get(defaults) ? unchanged : changed) += row(field.name, shorten(as_plain_text(value)) + remark);
  }
  return fmt::format(R"(<h2>Details</h2><section class="cards">{}
<article class="card"><h3>Latest metrics</h3><table>{}</table></article>
<article class="card"><h3>Settings</h3><table>{}</table>
<details><summary>Left at their defaults</summary><table>{}</table></details></article></section>)",
                     render_step_times(content), figures, changed, unchanged);
}

}  // namespace

std::string render_report(const ReportContent& content, const TrainingArguments& args, const TrainerState& state) {
  return render_page({.title = name_of_folder(args.output_dir),
                      .status = name_of(content.status),
                      .body = render_ending(content, state) + render_tiles(content, state) +
                              render_charts(content, state) + render_confusion_matrices(content) +
                              content.images.render() + content.attention.render() + render_texts(content) +
                              render_tables(content, args)});
}

}  // namespace stoker
