#include "pretrained/class_labels.h"

#include <algorithm>
#include <set>

#include <ATen/ops/tensor.h>
#include <fmt/format.h>

#include <stoker/core/error.h>

#include "core/messages/range.h"
#include "core/messages/text.h"

namespace stoker::models {

std::vector<std::string> numbered_labels(size_t count) {
  std::vector<std::string> labels(count);
  for (size_t id = 0; id < count; ++id) {
    labels[id] = fmt::format("LABEL_{}", id);
  }
  return labels;
}

std::vector<std::string> read_labels(ConfigReader& reader) {
  reader.find("label2id");  // It says nothing more, and is written afresh.
  std::optional<int64_t> count;
  reader.read("_num_labels", count);  // Old files use this name.
  reader.read("num_labels", count);
  const nlohmann::json* names = reader.find("id2label");
  if (names == nullptr || names->is_null()) {
    return numbered_labels(static_cast<size_t>(Range::between(1, 1e7).check("num_labels", count.value_or(2))));
  }
  std::vector<std::string> labels;
  for (size_t id = 0; id < names->size(); ++id) {
    if (!names->contains(std::to_string(id))) {
      throw ArgumentError(fmt::format("id2label has {} labels, but none for the id {}", names->size(), id));
    }
    labels.push_back(as_plain_text(names->at(std::to_string(id))));
  }
  return labels;
}

std::vector<std::string> problem_type_names() {
  return {"single_label_classification", "multi_label_classification", "regression"};
}

void write_labels(const std::vector<std::string>& labels, nlohmann::json& config) {
  for (size_t id = 0; id < labels.size(); ++id) {
    config["id2label"][std::to_string(id)] = labels[id];
    config["label2id"][labels[id]] = id;
  }
}

void check_distinct_labels(const std::vector<std::string>& labels) {
  std::set<std::string_view> seen;
  for (const std::string& label : labels) {
    if (!seen.insert(label).second) {
      throw ArgumentError(fmt::format("the label '{}' was given twice", shorten(label)));
    }
  }
}

std::optional<std::vector<int64_t>> saved_head_rows(const std::vector<std::string>& saved,
                                                    const std::vector<std::string>& wanted) {
  if (saved.size() != wanted.size()) {
    return std::nullopt;
  }
  std::vector<int64_t> rows(saved.size());
  // A saved name may stand for two classes, as ImageNet's "crane" does, so unchanged labels are not looked up.
  const bool stays_in_order =
      saved == wanted || (saved == numbered_labels(saved.size()) && !std::ranges::is_permutation(saved, wanted));
  for (size_t i = 0; i < wanted.size(); ++i) {
    rows[i] = stays_in_order ? static_cast<int64_t>(i) : std::ranges::find(saved, wanted[i]) - saved.begin();
    if (rows[i] == std::ssize(saved)) {
      return std::nullopt;
    }
  }
  return rows;
}

void fit_head(ModelLoader& loader, TensorDict& weights, const ClassifierHead& head) {
  const at::Tensor bias = weights.find(head.name + ".bias");
  const std::optional<std::vector<int64_t>> rows = saved_head_rows(head.saved_labels, head.labels);
  if (!bias.defined()) {
    return;
  }
  if (const auto other = loader.architecture_unless(head.class_suffix)) {
    loader.replace_head(weights, head.name, fmt::format("is that of {}", shorten(*other)));
  } else if (bias.numel() != std::ssize(head.labels)) {
    loader.replace_head(weights, head.name, fmt::format("has {} outputs, not {}", bias.numel(), head.labels.size()));
  } else if (!rows) {
    loader.replace_head(weights, head.name, fmt::format("is for other labels ({})", join_first(head.saved_labels)));
  } else {
    for (const char* part : {".weight", ".svd_up", ".lora.up", ".bias"}) {
      if (const at::Tensor tensor = weights.find(head.name + part);
          tensor.defined() && tensor.dim() > 0 && tensor.size(0) == bias.numel()) {
        weights.set(head.name + part, tensor.index_select(0, at::tensor(*rows)));
      }
    }
  }
}

}  // namespace stoker::models
