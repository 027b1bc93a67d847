#include "eval/best_items.h"

#include <algorithm>
#include <cmath>

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <fmt/format.h>

#include <stoker/core/error.h>

namespace stoker {
namespace {

constexpr int64_t kItemsPerBlock = 128;

/// The best `k` items lie in the `k` blocks with the highest maxima, or after the last whole block. On the CPU those
/// maxima are vectorised, which `topk` is not.
at::Tensor candidates_for_best(const at::Tensor& scores, int64_t k) {
  const int64_t blocks = scores.size(-1) / kItemsPerBlock;
  const int64_t in_blocks = blocks * kItemsPerBlock;
  const at::Tensor maxima = scores.slice(-1, 0, in_blocks).unflatten(-1, {blocks, kItemsPerBlock}).amax(-1);
  const at::Tensor starts = std::get<1>(maxima.topk(k)).mul(kItemsPerBlock);
  std::vector<int64_t> shape_of_rest = scores.sizes().vec();
  shape_of_rest.back() -= in_blocks;
  return at::cat({starts.unsqueeze(-1).add(at::arange(kItemsPerBlock)).flatten(-2),
                  at::arange(in_blocks, scores.size(-1)).expand(shape_of_rest)},
                 -1);
}

}  // namespace

BestItems best_of_scores(const at::Tensor& scores, int64_t k) {
  k = std::min(k, scores.size(-1));
  const bool is_wide = scores.is_cpu() && k > 0 && scores.size(-1) / kItemsPerBlock >= 8 * k;
  const at::Tensor candidates = is_wide ? candidates_for_best(scores, k) : at::Tensor();
  const auto [best, places] = (is_wide ? scores.gather(-1, candidates) : scores).topk(k);
  const at::Tensor ids = is_wide ? candidates.gather(-1, places) : places;
  return {.scores = best, .ids = best.is_floating_point() ? ids.masked_fill(best.eq(-INFINITY), kNoItem) : ids};
}

BestItems own_best_items(const ModelOutput& output, int64_t k, std::string_view asker) {
  const at::Tensor& ids = output.prediction_ids;
  const at::Tensor& scores = output.predictions;
  if (ids.dim() < 2 || ids.is_floating_point() || (scores.defined() && scores.sizes() != ids.sizes())) {
    throw ModelError(
        fmt::format("{} needs prediction_ids that are whole numbers, rows by best items, in the shape of the "
                    "predictions; but the model returned {}",
                    asker, describe(output)));
  }
  if (k > ids.size(-1)) {
    throw ArgumentError(
        fmt::format("{} asks for the best {} items, but the model returns only its best {}; ask for at most that many, "
                    "or raise the model's own top-k",
                    asker, k, ids.size(-1)));
  }
  return {.scores = scores, .ids = ids.to(at::kLong)};
}

bool are_item_scores(const at::Tensor& predictions) {
  return predictions.defined() && predictions.is_floating_point() && predictions.dim() >= 2;
}

}  // namespace stoker
