#include "train/comparison/comparison_page.h"

#include <algorithm>
#include <deque>
#include <map>
#include <ranges>
#include <set>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/json/json_values.h"
#include "core/messages/text.h"
#include "io/charts/svg_chart.h"
#include "train/comparison/comparison_assets.h"
#include "train/trackers/page_parts.h"

namespace stoker {
namespace {

/// The best runs have a colour each, and the others share the next, which is grey.
constexpr size_t kColouredRuns = 8;
constexpr size_t kMaxComparedMetrics = 8;
constexpr size_t kMaxComparedSettings = 40;

std::string setting_text(const nlohmann::json& value) {
  return value.is_number_float() ? fmt::format("{:.4g}", value.get<double>()) : shorten(as_plain_text(value));
}

/// Returns null where the run does not say.
const nlohmann::json* setting_of(const ComparedRun& run, const std::string& name) {
  const nlohmann::json& settings = run.record.settings.json();
  return settings.contains(name) ? &settings[name] : nullptr;
}

std::vector<std::string> differing_settings(const std::vector<ComparedRun>& runs) {
  std::map<std::string, nlohmann::json> first;
  std::set<std::string> names;
  for (const ComparedRun& run : runs) {
    for (const auto& item : run.record.settings.json().items()) {
      if (first.try_emplace(item.key(), item.value()).first->second != item.value()) {
        names.insert(item.key());
      }
    }
  }
  for (const char* of_every_run :
       {"output_dir", "resume_from_checkpoint", "overwrite_output_dir", "log_level", "disable_tqdm"}) {
    names.erase(of_every_run);
  }
  return {names.begin(), names.end()};
}

/// Returns the comparison's own metric, then the others of the evaluations, the training loss and the user's.
std::vector<std::string> in_order_of_interest(const std::set<std::string>& names, const std::string& first) {
  std::vector<std::string> ordered(names.begin(), names.end());
  std::ranges::stable_sort(ordered, {}, [&](const std::string& name) {
    return std::tuple(name != first, !name.starts_with("eval_"), name != "loss" && name != "train_loss",
                      name == "grad_norm" || name.starts_with("learning_rate"));
  });
  ordered.resize(std::min(ordered.size(), kMaxComparedMetrics));
  return ordered;
}

std::string render_summary(const Comparison& comparison) {
  const ComparedRun& best = comparison.runs.front();
  std::map<RunStatus, int> counts;
  for (const ComparedRun& run : comparison.runs) {
    ++counts[run.record.status];
  }
  std::vector<std::string> parts;
  parts.reserve(counts.size());
  for (const auto& [status, count] : counts) {
    parts.push_back(fmt::format("{} {}", count, name_of(status)));
  }
  std::string html =
      best.result ? tile(readable_title(comparison.metric), format_figure(*best.result),
                         fmt::format("the {}, in {}", comparison.greater_is_better ? "highest" : "lowest", best.name))
                  : "";
  html += tile(
      "Runs", std::to_string(comparison.runs.size()),
      fmt::format("{}{}", fmt::join(parts, ", "),
                  comparison.left_out > 0 ? fmt::format("; {} worse ones are left out", comparison.left_out) : ""));
  return fmt::format(R"(<section class="tiles">{}</section>)", html);
}

std::string number_cell(std::optional<double> value, const std::string& text) {
  return fmt::format(R"(<td{} title="{}">{}</td>)", value ? fmt::format(R"( data-value="{}")", *value) : "",
                     value ? fmt::format("{}", *value) : escape_markup(text), escape_markup(text));
}

std::string render_run_row(const ComparedRun& run, size_t position, const std::vector<std::string>& metrics,
                           const std::vector<std::string>& settings) {
  const RunRecord& record = run.record;
  const std::string name = escape_markup(run.name);
  std::string html = fmt::format(
      R"(<tr class="c{0}" data-run="{1}"><td title="{2}"><input type="checkbox" checked autocomplete="off" aria-label="Show {2}">{3}</td>)"
      R"(<td class="{4}" title="{5}">{4}</td>)",
      std::min(position, kColouredRuns), position, name,
      run.link.empty() ? name : fmt::format(R"(<a href="{}">{}</a>)", escape_markup(run.link), name),
      name_of(record.status), escape_markup(shorten(record.stop_message)));
  const auto metric_cell = [&](const std::string& metric) {
    const auto found = record.results.find(metric);
    return found != record.results.end() ? number_cell(found->second, format_figure(found->second)) : "<td></td>";
  };
  html += metric_cell(metrics.front());
  for (const std::string& setting : settings) {
    const nlohmann::json* value = setting_of(run, setting);
    html += value != nullptr ? number_cell(value->is_number() ? std::optional(value->get<double>()) : std::nullopt,
                                           setting_text(*value))
                             : "<td></td>";
  }
  for (const std::string& metric : metrics | std::views::drop(1)) {
    html += metric_cell(metric);
  }
  return html + number_cell(static_cast<double>(record.step), std::to_string(record.step)) + "</tr>\n";
}

std::string render_run_table(const Comparison& comparison, const std::vector<std::string>& settings) {
  std::set<std::string> names = {comparison.metric};
  for (const ComparedRun& run : comparison.runs) {
    for (const auto& [name, value] : run.record.results) {
      if ((name.starts_with("eval_") && is_plotted(name)) || name == "train_loss" || name == "train_runtime") {
        names.insert(name);
      }
    }
  }
  const std::vector<std::string> metrics = in_order_of_interest(names, comparison.metric);
  const auto header = [](const std::string& name, std::string_view attributes = "") {
    return fmt::format(R"(<th{1} title="{0}"><button>{0}</button></th>)", escape_markup(name), attributes);
  };
  std::string html = header("Run") + header("Status") +
                     header(metrics.front(),
                            comparison.greater_is_better ? R"( aria-sort="descending")" : R"( aria-sort="ascending")");
  for (const std::string& setting : settings) {
    html += header(setting, R"( class="setting")");
  }
  for (const std::string& metric : metrics | std::views::drop(1)) {
    html += header(metric);
  }
  html += header("Steps") + "</tr></thead><tbody>";
  for (size_t i = 0; i < comparison.runs.size(); ++i) {
    html += render_run_row(comparison.runs[i], i, metrics, settings);
  }
  return fmt::format(R"(<div class="card runs"><table><thead><tr>{}</tbody></table></div>)", html);
}

std::string figure_of(const std::string& title, const std::string& svg) {
  return fmt::format("<figure class=\"card\"><figcaption><h3>{}</h3></figcaption>{}</figure>\n", escape_markup(title),
                     svg);
}

std::set<std::string> plotted_names(const Comparison& comparison) {
  std::set<std::string> names;
  for (const ComparedRun& run : comparison.runs) {
    for (const auto& [name, curve] : run.record.curves) {
      if (is_plotted(name) && curve.points().size() > 1) {
        names.insert(name);
      }
    }
  }
  return names;
}

std::string render_overlaid_curves(const Comparison& comparison) {
  std::string html;
  for (const std::string& name : in_order_of_interest(plotted_names(comparison), comparison.metric)) {
    Chart chart{.title = name == "loss" ? "Training loss" : readable_title(name), .allows_log_scale = true};
    for (const ComparedRun& run : comparison.runs) {
      chart.x_end =
          std::max(chart.x_end, run.record.curves.contains(name) ? run.record.curves.at(name).last().step : 0);
    }
    std::deque<Curve> curves;
    for (size_t i = 0; i < comparison.runs.size(); ++i) {
      const Curves& own = comparison.runs[i].record.curves;
      if (const auto found = own.find(name); found != own.end() && !found->second.points().empty()) {
        const bool is_faint = i >= kColouredRuns && !chart.lines.empty();
        // A shorter run gets fewer points, so that all curves are equally smooth.
        const double share = std::clamp(found->second.last().step / chart.x_end, 0.2, 1.0);
        const Curve& curve =
            curves.emplace_back(found->second.thinned(static_cast<size_t>(share * (is_faint ? 60 : 120))));
        chart.lines.push_back({comparison.runs[i].name, &curve, std::min(i, kColouredRuns), i, is_faint});
      }
    }
    std::ranges::reverse(chart.lines);  // The best is drawn last, on top.
    html += figure_of(chart.title, to_svg(chart));
  }
  return html.empty() ? "" : fmt::format(R"(<h2>Curves</h2><section class="cards">{}</section>)", html);
}

/// Returns a plot with no points if too few runs have both the setting and a result.
ScatterPlot plot_setting(const Comparison& comparison, const std::string& setting) {
  std::vector<size_t> shown;
  std::set<std::string> texts;
  bool are_numbers = true;
  for (size_t i = comparison.runs.size(); i-- > 0;) {
    if (const nlohmann::json* value = setting_of(comparison.runs[i], setting);
        value != nullptr && comparison.runs[i].result) {
      shown.push_back(i);
      texts.insert(setting_text(*value));
      are_numbers &= value->is_number();
    }
  }
  ScatterPlot plot{.title = setting};
  if (!are_numbers) {
    plot.categories.assign(texts.begin(), texts.end());
  }
  for (const size_t i : texts.size() > 1 ? shown : std::vector<size_t>()) {
    const ComparedRun& run = comparison.runs[i];
    const nlohmann::json& value = *setting_of(run, setting);
    const double x = are_numbers ? value.get<double>()
                                 : static_cast<double>(std::distance(texts.begin(), texts.find(setting_text(value))));
    const double y = run.result.value_or(0);
    plot.points.push_back({x, y, std::min(i, kColouredRuns), i,
                           fmt::format("{} ({}): {} at {}", run.name, name_of(run.record.status), format_figure(y),
                                       setting_text(value))});
  }
  return plot;
}

std::string render_setting_plots(const Comparison& comparison, const std::vector<std::string>& settings) {
  std::string html;
  for (const std::string& setting : comparison.runs.size() > 2 ? settings : std::vector<std::string>()) {
    if (const ScatterPlot plot = plot_setting(comparison, setting); !plot.points.empty()) {
      html += figure_of(setting, to_svg(plot));
    }
  }
  return html.empty() ? ""
                      : fmt::format(R"(<h2>{} against each setting</h2><section class="cards">{}</section>)",
                                    escape_markup(readable_title(comparison.metric)), html);
}

}  // namespace

std::string render_comparison(const Comparison& comparison) {
  std::vector<std::string> settings = differing_settings(comparison.runs);
  const std::string note = fmt::format(
      R"(<p class="note">The table has the settings that differ{}. Click a heading to sort, and a box to hide a run.{}</p>)",
      settings.size() > kMaxComparedSettings ? fmt::format(", {} of {}", kMaxComparedSettings, settings.size()) : "",
      comparison.runs.size() > kColouredRuns
          ? fmt::format(" The best {} have colours, and a grey curve may be cut off at the top.", kColouredRuns)
          : "");
  settings.resize(std::min(settings.size(), kMaxComparedSettings));
  return render_page({.title = comparison.title,
                      .body = render_summary(comparison) + render_run_table(comparison, settings) + note +
                              render_overlaid_curves(comparison) + render_setting_plots(comparison, settings),
                      .style = kComparisonStyle,
                      .script = kComparisonScript});
}

}  // namespace stoker
