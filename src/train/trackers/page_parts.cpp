#include "train/trackers/page_parts.h"

#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "core/messages/text.h"
#include "io/charts/svg_chart.h"
#include "runtime/platform/paths.h"
#include "train/step/step_times.h"
#include "train/trackers/report_assets.h"

namespace stoker {

size_t evaluation_prefix_length(std::string_view name) {
  for (const std::string_view prefix : {"eval_", "train_set_"}) {
    if (name.starts_with(prefix)) {
      return prefix.size();
    }
  }
  return 0;
}

bool is_plotted(std::string_view name) {
  const bool is_total = name.starts_with("train_") && evaluation_prefix_length(name) == 0;
  return !is_total && !name.starts_with(kStepTimePrefix) && !name.ends_with("_runtime") &&
         !name.ends_with("_per_second");
}

std::string readable_title(std::string_view name) {
  static const std::map<std::string, std::string> words = {
      {"eval", "evaluation"}, {"train", "training"}, {"grad", "gradient"}, {"auc", "AUC"},   {"bleu", "BLEU"},
      {"cer", "CER"},         {"f1", "F1"},          {"iou", "IoU"},       {"kl", "KL"},     {"mae", "MAE"},
      {"map", "MAP"},         {"mrr", "MRR"},        {"mse", "MSE"},       {"ndcg", "NDCG"}, {"r2", "R\xC2\xB2"},
      {"rmse", "RMSE"},       {"roc", "ROC"},        {"wer", "WER"}};
  std::string title;
  std::vector<std::string> parts = split(name, "_");
  if (parts.size() > 1 && parts.front() == "loss" && name != "loss_scale") {  // It is a term of the loss.
    std::ranges::rotate(parts, parts.begin() + 1);
  }
  for (const std::string& part : parts) {
    const std::string word = part.substr(0, part.find('@'));
    title += (title.empty() ? "" : " ") + (words.contains(word) ? words.at(word) : word) + part.substr(word.size());
  }
  if (!title.empty() && title[0] >= 'a' && title[0] <= 'z') {
    title[0] = static_cast<char>(title[0] - 'a' + 'A');
  }
  return title;
}

std::string name_of_folder(const std::filesystem::path& folder) {
  return to_utf8((std::filesystem::absolute(folder) / "").lexically_normal().parent_path().filename());
}

std::string tile(std::string_view label, std::string_view value, std::string_view remark) {
  return fmt::format(R"(<div class="card"><small>{}</small><b>{}</b><small>{}</small></div>)", escape_markup(label),
                     escape_markup(value), escape_markup(remark));
}

std::string render_page(const Page& page) {
  const bool has_status = !page.status.empty();
  return fmt::format(
      R"(<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">{refresh}
<title>{title}{remark}</title><style>{style}{own_style}</style></head>
<body><header><h1>{title}</h1>{badge}</header>
{body}
<div id="readout" class="card" hidden></div><script>{script}{own_script}</script></body></html>
)",
      fmt::arg("refresh", page.status == "running" ? R"(<meta http-equiv="refresh" content="15">)" : ""),
      fmt::arg("title", escape_markup(page.title)),
      fmt::arg("remark", has_status ? fmt::format(" ({})", page.status) : ""),
      fmt::arg("badge", has_status ? fmt::format(R"(<span class="status {0}">{0}</span>)", page.status) : ""),
      fmt::arg("style", kReportStyle), fmt::arg("own_style", page.style), fmt::arg("script", kReportScript),
      fmt::arg("own_script", page.script), fmt::arg("body", page.body));
}

}  // namespace stoker
