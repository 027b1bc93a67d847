#include "eval/prediction_store.h"

#include <algorithm>

#include <ATen/ops/full.h>
#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/core/model_output.h>

namespace stoker {
namespace {

at::Tensor join_pieces(const std::string& name, const std::vector<at::Tensor>& pieces) {
  const at::Tensor& first = pieces.front();
  std::vector<int64_t> shape(first.sizes().size(), 0);
  for (const at::Tensor& piece : pieces) {
    if (piece.dim() != first.dim() || piece.scalar_type() != first.scalar_type()) {
      throw ModelError(fmt::format("cannot gather '{}', which is {} in one batch and {} in another", name,
                                   describe(first), describe(piece)));
    }
    shape[0] += piece.size(0);
    for (size_t dim = 1; dim < shape.size(); ++dim) {
      shape[dim] = std::max(shape[dim], piece.sizes()[dim]);
    }
  }
  const at::Tensor joined = at::full(shape, first.is_signed() ? kIgnoreIndex : 0, first.options());
  int64_t row = 0;
  for (const at::Tensor& piece : pieces) {
    joined.as_strided(piece.sizes(), joined.strides(), row * joined.stride(0)).copy_(piece);
    row += piece.size(0);
  }
  return joined;
}

}  // namespace

void PredictionStore::add(const TensorDict& tensors) {
  ++batches_;
  for (const auto& [name, tensor] : tensors) {
    if (tensor.defined()) {
      const at::Tensor copy = tensor.detach().to(at::kCPU, tensor.scalar_type(), /*non_blocking=*/false, /*copy=*/true);
      pieces_[name].push_back(copy.dim() == 0 ? copy.unsqueeze(0) : copy);
    }
  }
}

TensorDict PredictionStore::join() const {
  TensorDict joined;
  for (const auto& [name, pieces] : pieces_) {
    if (pieces.size() != batches_) {
      throw ModelError(fmt::format("cannot gather '{}', which only {} of {} batches have; add it to ignore_keys", name,
                                   pieces.size(), batches_));
    }
    joined.set(name, join_pieces(name, pieces));
  }
  return joined;
}

}  // namespace stoker
