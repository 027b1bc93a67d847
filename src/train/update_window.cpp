#include "train/update_window.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include <ATen/ops/full_like.h>
#include <ATen/ops/scalar_tensor.h>
#include <fmt/format.h>

#include <stoker/core/error.h>

#include "train/batch_prep.h"

namespace stoker {

UpdateWindow::UpdateWindow(Model& model, const Optimization& optimization, const TrainingArguments& args,
                           TrainingStep training_step)
    : optimization_(&optimization),
      args_(&args),
      training_step_(std::move(training_step)),
      model_parameters_(model.named_parameters().tensors()),
      device_(device_of(model)),
      buffers_(model) {
  for (const NamedOptimizer& named : optimization.optimizers()) {
    pending_.emplace_back(*named.optimizer);
  }
}

void UpdateWindow::open(int64_t size) {
  clear_gradients();
  buffers_.remember();
  size_ = size;
  pass_ = {};
  losses_ = {};
  norms_.assign(pending_.size(), std::nullopt);
  non_finite_ = false;
  updated_ = false;
}

int64_t UpdateWindow::num_samples() const {
  int64_t rows = 0;
  for (const Batch& batch : batches_) {
    rows += num_rows(batch);
  }
  return rows;
}

void UpdateWindow::add(const Batch& batch) {
  if (batches_.empty() && args_->manage_global_rng) {
    rng_at_open_ = capture_global_rng(device_);
  }
  losses_.add(run_micro_batch(batches_.emplace_back(prepare_batch(batch, device_))));
}

LossMeter UpdateWindow::run_micro_batch(const Batch& batch) {
  current_ = {.batch = &batch};
  const ScopeExit leave([this] { current_.batch = nullptr; });
  for (PendingUpdate& pending : pending_) {
    pending.next_micro_batch();
  }
  const ModelOutput output = call_model("training", batch, training_step_);
  require_loss(output, batch);
  LossMeter meter;
  meter.add(output, num_rows(batch));
  if (!current_.called_backward) {  // A subclass that differentiates by itself gives each micro-batch the same weight.
    current_.weight = 1.0;
    for (PendingUpdate& pending : pending_) {
      pending.add_weight(1.0);
    }
  }
  if (const std::optional<double> loss = meter.mean()) {
    non_finite_ = non_finite_ || !std::isfinite(*loss);
    pass_.weighted_loss += *loss * current_.weight.value_or(0);
    pass_.weight += current_.weight.value_or(0);
  }
  return meter;
}

void UpdateWindow::backward(const ModelOutput& output, const BackwardOptions& options) {
  if (current_.batch == nullptr) {
    throw ArgumentError("backward can only be called from training_step");
  }
  current_.called_backward = true;
  require_loss(output, *current_.batch);
  const int64_t rows = num_rows(*current_.batch);
  LossMeter meter;
  meter.add(output, rows);
  non_finite_ = non_finite_ || !std::isfinite(meter.mean().value_or(0));
  const at::Tensor loss = total_loss(output, rows);
  if (non_finite_ || meter.num_items() == 0 || !loss.defined()) {
    return;
  }
  if (!loss.requires_grad()) {
    throw ModelError(
        "the loss does not depend on any trainable parameter; look for a detach, a NoGradGuard or frozen "
        "parameters in the forward pass");
  }
  if (pass_.reference_items == 0) {
    pass_.reference_items = meter.num_items() * static_cast<double>(size_);
  }
  const double weight = current_.weight.value_or(meter.num_items() / pass_.reference_items);
  current_.weight = weight;

  std::vector<at::Tensor> only;
  if (options.optimizer) {
    PendingUpdate& pending = pending_[optimization_->position_of(*options.optimizer)];
    pending.add_weight(weight);
    std::ranges::copy_if(pending.optimizer().parameters(), std::back_inserter(only), &at::Tensor::requires_grad);
    if (only.empty()) {
      return;
    }
  } else {
    for (PendingUpdate& pending : pending_) {
      pending.add_weight(weight);
    }
  }
  loss.backward(at::full_like(loss, weight), options.retain_graph, /*create_graph=*/false,
                only.empty() ? std::nullopt : std::optional<at::TensorList>(only));
}

void UpdateWindow::average_gradients() {
  for (PendingUpdate& pending : pending_) {
    pending.average();
  }
}

bool UpdateWindow::is_fit_for_update() {
  non_finite_ = non_finite_ || buffers_.spoiled();
  for (size_t i = 0; i < pending_.size() && !non_finite_; ++i) {
    if (const std::optional<double> norm = pending_[i].gradient_norm()) {
      norms_[i] = norm;
      non_finite_ = !std::isfinite(*norm);
    }
  }
  return !non_finite_ && losses_.num_items() > 0;
}

void UpdateWindow::update(std::string_view optimizer, const Closure& closure) {
  const size_t position = optimization_->position_of(optimizer);
  PendingUpdate& pending = pending_[position];
  pending.average();
  if (const std::optional<double> norm = pending.gradient_norm(); norm && !non_finite_) {
    norms_[position] = norm;
    const bool stepped = pending.optimizer().step(
        {.max_grad_norm = args_->max_grad_norm, .grad_norm = norm, .closure = closure, .loss = objective()});
    updated_ = updated_ || stepped;
    non_finite_ = non_finite_ || !stepped;
  }
  pending.clear();
}

at::Tensor UpdateWindow::replay() {
  if (!is_open() || current_.batch != nullptr) {
    throw ArgumentError("the window's closure can only be called from optimizer_step");
  }
  const AutogradScope autograd;
  clear_gradients();
  buffers_.restore();
  restore_global_rng(rng_at_open_, device_);
  pass_ = {};
  for (const Batch& batch : batches_) {
    run_micro_batch(batch);
  }
  average_gradients();
  return at::scalar_tensor(non_finite_ ? NAN : objective().value_or(0), at::kDouble);
}

/// The loss whose gradient was taken, which a line search needs. With several terms, the logged one can differ.
std::optional<double> UpdateWindow::objective() const {
  return pass_.weight > 0 ? std::optional(pass_.weighted_loss / pass_.weight) : std::nullopt;
}

StepOutput UpdateWindow::result() const {
  StepOutput step{.loss = losses_.mean()};
  for (const std::optional<double>& norm : norms_) {
    if (norm) {
      step.grad_norm = std::hypot(step.grad_norm.value_or(0), *norm);
    }
  }
  if (non_finite_) {
    step.outcome = StepOutcome::NonFinite;
  } else if (updated_ || (step.loss && step.grad_norm)) {
    step.outcome = StepOutcome::Updated;
  }
  if (const std::vector<double> rates = pending_.front().optimizer().learning_rates(); !rates.empty()) {
    step.learning_rate = rates.front();
  }
  return step;
}

void UpdateWindow::close() {
  if (non_finite_) {
    buffers_.restore();
  }
  clear_gradients();
  batches_.clear();
  size_ = 0;
}

void UpdateWindow::discard() {
  if (is_open()) {
    if (!updated_) {
      buffers_.restore();
    }
    close();
  }
}

void UpdateWindow::clear_gradients() {
  for (PendingUpdate& pending : pending_) {
    pending.clear();
  }
  for (const at::Tensor& parameter : model_parameters_) {
    parameter.mutable_grad().reset();
  }
}

}  // namespace stoker
