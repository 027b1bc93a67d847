#pragma once

#include <stoker/models/next_item.h>

#include "models/tiny_models.h"

namespace stoker::test {

inline constexpr int64_t kTinyItems = 12;

/// Items "item 0" to "item 11", a context of 4, and a side feature of each kind.
inline models::NextItemConfig tiny_next_item_config() {
  models::NextItemConfig config{.schema = Schema({{.name = "item", .is_list = true, .tags = {kItemIdTag}},
                                                  {.name = "kind", .is_list = true, .cardinality = 3},
                                                  {.name = "price", .kind = FeatureKind::Continuous, .is_list = true},
                                                  {.name = "country", .cardinality = 2},
                                                  {.name = "age", .kind = FeatureKind::Continuous}}),
                                .d_model = 8,
                                .d_inner = 12,
                                .n_positions = 4,
                                .initializer_range = 0.3,
                                .top_k = kTinyItems};
  for (int64_t i = 0; i < kTinyItems; ++i) {
    config.item_ids.push_back("item " + std::to_string(i));
  }
  return config;
}

inline models::NextItem tiny_next_item(const models::NextItemConfig& config = tiny_next_item_config()) {
  return scrambled<models::NextItem>(config);
}

/// A batch for it, whose list features follow from the items.
inline Batch item_lists(const std::vector<std::vector<int64_t>>& lists, size_t least_width = 0) {
  const size_t width = std::max(least_width, std::ranges::max(lists, {}, &std::vector<int64_t>::size).size());
  const at::Tensor items = at::zeros({std::ssize(lists), static_cast<int64_t>(width)}, at::kLong);
  const at::Tensor lengths = at::zeros({std::ssize(lists)}, at::kLong);
  for (int64_t row = 0; const std::vector<int64_t>& list : lists) {
    items[row].slice(0, 0, std::ssize(list)).copy_(at::tensor(list, at::kLong));
    lengths[row++].fill_(std::ssize(list));
  }
  return {{"item", items},
          {"item_length", lengths},
          {"kind", items.remainder(3)},
          {"price", items * 9.5},
          {"country", at::ones_like(lengths)},
          {"age", at::full({std::ssize(lists)}, 30.0)}};
}

/// Lists of 2 to 6 items, in which each item is followed by the next higher.
inline Batch counting_lists() {
  std::vector<std::vector<int64_t>> lists(2 * kTinyItems);
  for (int64_t row = 0; std::vector<int64_t>& list : lists) {
    for (int64_t place = 0; place < 2 + (row % 5); ++place) {
      list.push_back((row + place) % kTinyItems);
    }
    ++row;
  }
  return item_lists(lists);
}

inline Batch with_field(Batch batch, const std::string& name, const at::Tensor& field) {
  batch.set(name, field);
  return batch;
}

/// Rows by items, from a ranking of the whole catalogue.
inline at::Tensor scores_by_item(const ModelOutput& output) {
  return output.predictions.gather(1, std::get<1>(output.prediction_ids.sort(1)));
}

}  // namespace stoker::test
