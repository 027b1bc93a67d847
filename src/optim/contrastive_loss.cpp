#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/optim/loss.h>
#include <stoker/runtime/autocast.h>

#include "core/messages/range.h"
#include "runtime/device/widened.h"

namespace stoker {

LossValue contrastive_loss(const at::Tensor& anchors, const at::Tensor& candidates, double temperature) {
  Range::above(0).check("contrastive_loss's temperature", temperature);
  if (!anchors.defined() || !candidates.defined() || anchors.dim() != 2 || candidates.dim() != 2 ||
      anchors.size(1) != candidates.size(1) || anchors.size(0) > candidates.size(0)) {
    throw ModelError(fmt::format(
        "contrastive_loss needs two matrices of one width, with a candidate for each anchor, but got {} and {}",
        describe(anchors), describe(candidates)));
  }
  // The temperature would magnify the rounding of 16-bit similarities.
  const AutocastScope in_float32(anchors.device().type(), std::nullopt);
  const auto unit = [](const at::Tensor& rows) {
    const at::Tensor wide = widened(rows);
    return wide / wide.norm(2, {1}, /*keepdim=*/true).clamp_min(1e-12);
  };
  return cross_entropy(unit(anchors).mm(unit(candidates).t()) / temperature,
                       at::arange(anchors.size(0), anchors.options().dtype(at::kLong)));
}

}  // namespace stoker
