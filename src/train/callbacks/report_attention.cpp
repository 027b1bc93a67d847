#include "train/callbacks/report_attention.h"

#include <ATen/ops/tensor.h>
#include <fmt/format.h>

#include "core/json_values.h"
#include "io/encoding.h"
#include "io/label.h"
#include "io/svg_chart.h"
#include "train/callbacks/attention_drawing.h"

namespace stoker {
namespace {

constexpr size_t kMaxAttentionSources = 4;
constexpr size_t kMaxPanelsPerSource = 24;
constexpr size_t kMaxCellsPerSource = 16'384;
/// Longer than any label that is drawn.
constexpr size_t kMaxTokenBytes = 80;
/// Maps with no more tokens than this can be read at four to a row.
constexpr size_t kMaxTokensOfSmallMap = 16;

void keep_short(std::vector<std::string>& tokens) {
  for (std::string& token : tokens) {
    token = with_valid_utf8(token.substr(0, kMaxTokenBytes));
  }
}

}  // namespace

void ReportAttention::replace(const std::vector<AttentionMap>& maps) {
  const std::string name = printable_label(maps.front().source, 80);
  // Training's maps come last where a run evaluates on starting, so they have a place of their own.
  if (name != "train" && !sources_.contains(name) &&
      sources_.size() - sources_.count("train") >= kMaxAttentionSources) {
    return;
  }
  Source source;
  for (const std::string& note : to_heat_map(maps.front()).notes) {
    source.note += (source.note.empty() ? "" : " \u00B7 ") + printable_label(note, 200);
  }
  size_t cells = 0;
  for (const AttentionMap& map : maps) {
    cells += static_cast<size_t>(map.weights.numel());
    if (cells > kMaxCellsPerSource || source.panels.size() == kMaxPanelsPerSource) {
      source.note +=
          fmt::format(" \u00B7 {} of {} maps; the attention folder has them all", source.panels.size(), maps.size());
      break;
    }
    HeatMap& drawn =
        source.panels.emplace_back(Panel{.layer = map.layer, .head = map.head, .map = to_heat_map(map)}).map;
    keep_short(drawn.rows);
    keep_short(drawn.columns);
  }
  sources_[name] = std::move(source);
}

std::string ReportAttention::render() const {
  std::string html;
  for (const auto& [name, source] : sources_) {
    html += fmt::format(R"(<article class="card attention"><h3>{}</h3><small>{}</small>)", escape_markup(name),
                        escape_markup(source.note));
    for (auto panel = source.panels.begin(); panel != source.panels.end();) {
      html += fmt::format(R"(<details{}><summary>Layer {}</summary><div class="maps{}">)",
                          panel == source.panels.begin() ? " open" : "", panel->layer,
                          panel->map.columns.size() <= kMaxTokensOfSmallMap ? " small" : "");
      for (const int64_t layer = panel->layer; panel != source.panels.end() && panel->layer == layer; ++panel) {
        html += fmt::format("<figure><figcaption>Head {}</figcaption>{}</figure>\n", panel->head,
                            heat_map_element(panel->map));
      }
      html += "</div></details>";
    }
    html += "</article>";
  }
  return html.empty() ? "" : "<h2>Attention</h2>" + html;
}

nlohmann::json ReportAttention::save(TensorDict& tensors) const {
  nlohmann::json saved = nlohmann::json::array();
  for (const auto& [name, source] : sources_) {
    nlohmann::json panels = nlohmann::json::array();
    for (const auto& [layer, head, map] : source.panels) {
      const std::string weights = fmt::format("attention_{}", tensors.size());
      tensors.set(weights, at::tensor(map.values, at::kFloat).view({std::ssize(map.rows), std::ssize(map.columns)}));
      panels.push_back(
          {{"layer", layer}, {"head", head}, {"queries", map.rows}, {"keys", map.columns}, {"weights", weights}});
    }
    saved.push_back({{"source", name}, {"note", source.note}, {"maps", std::move(panels)}});
  }
  return saved;
}

void ReportAttention::load(const nlohmann::json& saved, const TensorDict& tensors) {
  sources_.clear();
  for (const nlohmann::json& entry : saved) {
    Source& source = sources_[read_member<std::string>(entry, "source")];
    source.note = read_member<std::string>(entry, "note");
    for (const nlohmann::json& panel : member(entry, "maps")) {
      const AttentionMap map{.weights = tensors[read_member<std::string>(panel, "weights")],
                             .layer = read_member<int64_t>(panel, "layer"),
                             .head = read_member<int64_t>(panel, "head"),
                             .query_tokens = read_member<std::vector<std::string>>(panel, "queries"),
                             .key_tokens = read_member<std::vector<std::string>>(panel, "keys")};
      source.panels.push_back({.layer = map.layer, .head = map.head, .map = to_heat_map(map)});
    }
  }
}

}  // namespace stoker
