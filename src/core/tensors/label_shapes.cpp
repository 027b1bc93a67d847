#include "core/tensors/label_shapes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <stoker/core/error.h>
#include <stoker/core/tensor_dict.h>

namespace stoker {
namespace {

at::IntArrayRef without_last_one(at::IntArrayRef shape) {
  return !shape.empty() && shape.back() == 1 ? shape.slice(0, shape.size() - 1) : shape;
}

}  // namespace

at::Tensor labels_in_shape(const at::Tensor& labels, at::IntArrayRef shape, const at::Tensor& predictions,
                           std::string_view user) {
  if (labels.sizes() == shape) {
    return labels;
  }
  if (without_last_one(labels.sizes()) == shape || labels.sizes() == without_last_one(shape)) {
    return labels.reshape(shape);
  }
  const bool has_class_dim = std::ssize(shape) < predictions.dim() && predictions.dim() > 2;
  throw ModelError(fmt::format("{} needs labels of shape [{}] for predictions of {}, but they are {}{}", user,
                               fmt::join(shape, ", "), describe(predictions), describe(labels),
                               has_class_dim ? "; check class_dim, which is the last dimension by default" : ""));
}

at::Tensor class_labels(const at::Tensor& labels, const at::Tensor& scores, int64_t class_dim, std::string_view user) {
  if (class_dim < -scores.dim() || class_dim >= scores.dim()) {
    throw ModelError(
        fmt::format("{} has class_dim {}, which predictions of {} lack", user, class_dim, describe(scores)));
  }
  if (labels.is_floating_point() && labels.sizes() == scores.sizes()) {
    throw ModelError(
        fmt::format("{} needs whole-number class labels, but they are {}, one for each class; only the "
                    "cross_entropy loss takes probabilities",
                    user, describe(labels)));
  }
  if (labels.is_floating_point()) {
    throw ModelError(
        fmt::format("{} needs whole-number class labels for predictions of {}, but they are {}; convert "
                    "them with .to(torch::kLong)",
                    user, describe(scores), describe(labels)));
  }
  at::DimVector shape(scores.sizes());
  shape.erase(shape.begin() + (class_dim < 0 ? class_dim + scores.dim() : class_dim));
  const at::Tensor shaped = labels_in_shape(labels, shape, scores, user);
  return shaped.scalar_type() == at::kLong ? shaped : shaped.to(at::kLong);
}

}  // namespace stoker
