#include "train/pending_update.h"

#include <cmath>
#include <utility>

#include <c10/util/hash.h>

#include "optim/gradients.h"

namespace stoker {

void PendingUpdate::add_weight(double weight) {
  if (!std::exchange(counted_, true)) {
    weight_ += weight;
  }
}

void PendingUpdate::average() {
  // Equal micro-batches in a full window add up to 1 but for rounding, and then need no pass over the gradients.
  if (weight_ > 0 && std::abs(weight_ - 1) > 1e-14) {
    scale_gradients(optimizer_->parameters(), 1 / weight_);
    weight_ = 1;
  }
}

std::optional<double> PendingUpdate::gradient_norm() {
  if (!norm_ || norm_fingerprint_ != fingerprint()) {
    norm_ = optimizer_->gradient_norm();
    norm_fingerprint_ = fingerprint();
  }
  return norm_;
}

void PendingUpdate::clear() {
  optimizer_->zero_grad();
  weight_ = 0;
  counted_ = false;
  norm_.reset();
}

size_t PendingUpdate::fingerprint() const {
  size_t hash = 0;
  for (const at::Tensor& parameter : optimizer_->parameters()) {
    if (const at::Tensor& gradient = parameter.grad(); gradient.defined()) {
      hash = c10::get_hash(hash, gradient.unsafeGetTensorImpl(), gradient._version());
    }
  }
  return hash;
}

}  // namespace stoker
