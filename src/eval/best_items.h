#pragma once

#include <cstdint>
#include <string_view>

#include <stoker/core/model_output.h>

namespace stoker {

/// The id of a slot that holds no item.
inline constexpr int64_t kNoItem = -1;

/// The first items of each ranking, best first along the last dimension.
struct BestItems {
  /// Undefined where a model gave ids alone.
  at::Tensor scores;
  at::Tensor ids;
};

/// The best `k` of a score for every item, or all where there are fewer. NaN comes first, and an item at -inf, which
/// is how models rule one out, leaves its slot empty.
BestItems best_of_scores(const at::Tensor& scores, int64_t k);

/// All that a model returned as `prediction_ids`. Throws, naming `asker`, where those are fewer than `k`.
BestItems own_best_items(const ModelOutput& output, int64_t k, std::string_view asker);

/// Whether the predictions could be a score for every item.
bool are_item_scores(const at::Tensor& predictions);

}  // namespace stoker
