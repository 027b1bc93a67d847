#include "train/step/step.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include <ATen/ops/scalar_tensor.h>
#include <fmt/format.h>

#include <stoker/core/error.h>

#include "core/messages/rethrow.h"
#include "optim/gradients.h"
#include "torch_compat/inline_backward.h"

namespace stoker {

Step::Step(int64_t size, const Parts& parts)
    : parts_(parts), size_(size), norms_(parts.optimizers.optimizers().size()) {
  for (const NamedOptimizer& named : parts.optimizers.optimizers()) {
    gradients_.emplace_back(*named.optimizer);
  }
  current_.is_last = size == 0;  // A rank with no batch must answer as the others do after their last.
  clear_gradients();
  parts.rollback.remember();
  for (const OptimizerGradients& gradients : gradients_) {
    gradients.optimizer().set_training(true);
  }
}

Step::~Step() {
  try {
    if (!is_committed_) {
      const AutogradScope autograd;
      for (const OptimizerGradients& gradients : gradients_) {
        // The other ranks may be elsewhere, so sharded state waits for the next step, save or `finish`.
        if (const auto* fused = dynamic_cast<FusedOptimizer*>(&gradients.optimizer());
            fused == nullptr || !fused->is_sharded()) {
          gradients.optimizer().set_training(false);
        }
      }
      parts_.rollback.restore_model(where_positive(updated_, 0, 1));  // An update that was made stays whole.
      close(may_overflow());
    }
  } catch (...) {
    parts_.logger.warn("undoing a failed step failed too: " + current_error_message());
  }
}

// Gradient accumulation

ScopeExit Step::begin_micro_batch(const Batch& batch, double share, bool is_last) {
  current_ = {.batch = &batch, .share = share, .is_last = is_last};
  ++micro_batches_run_;
  is_reduced_ = false;
  for (OptimizerGradients& gradients : gradients_) {
    gradients.next_micro_batch();
  }
  if (is_last) {
    parts_.parallel.begin_overlap([this] { return gradient_scale().to_item_sums(); });
  }
  return ScopeExit([this] {
    current_.batch = nullptr;
    current_.differentiated.reset();  // It holds the autograd graph.
    parts_.parallel.end_overlap();
  });
}

void Step::restart_micro_batch(const DeviceScalar& expected_items) {
  current_ = {.batch = current_.batch, .share = current_.share, .is_last = current_.is_last};
  expected_items_ = expected_items;
  for (OptimizerGradients& gradients : gradients_) {
    gradients.set_current_weight(0);
  }
}

void Step::backward(const ModelOutput& output, const BackwardOptions& options) {
  if (!is_in_micro_batch()) {
    throw ArgumentError("backward can only be called from training_step");
  }
  current_.called_backward = is_scaled_ = true;
  require_loss(output, *current_.batch);
  const AutocastScope full_precision(parts_.optimizers.device().type(), std::nullopt);
  const int64_t rows = num_rows(*current_.batch);
  // On the host, measuring twice is quicker than telling whether the losses are the same.
  const LossMeter meter = parts_.optimizers.device().is_cpu() ? LossMeter::of(output, rows)
                                                              : current_.differentiated.emplace(output, rows).meter();
  const DeviceScalar items = meter.num_items();
  current_.found_non_finite += meter.total().is_non_finite();

  // The backward pass is skipped where the host knows already that its gradients would be thrown away.
  const at::Tensor loss = total_loss(output, rows);
  const bool is_of_use = !is_known_non_finite() && items.known() != 0 && loss.defined();
  if (is_of_use && !loss.requires_grad()) {
    throw ModelError(
        "the loss does not depend on any trainable parameter; look for a detach, a NoGradGuard or frozen "
        "parameters in the forward pass");
  }
  if (is_of_use) {
    weigh_micro_batch(items);
  }
  for (size_t i = 0; i < gradients_.size(); ++i) {
    if (!options.optimizer || i == parts_.optimizers.position_of(*options.optimizer)) {
      gradients_[i].add_weight(is_of_use ? current_.weight : 0);
    }
  }
  if (is_of_use) {
    differentiate(widened(loss), options);
  }
}

void Step::weigh_micro_batch(const DeviceScalar& items) {
  const double like_this_one = static_cast<double>(size_) / current_.share;
  if (expected_items_.known() == 0 && !items.known()) {  // This gives what the general case would, in fewer kernels.
    expected_items_ = items * like_this_one;
    current_.weight = items.is_positive() * (1 / like_this_one);
    return;
  }
  expected_items_ = where_positive(expected_items_, expected_items_, items * like_this_one);
  current_.weight = where_positive(current_.weight, current_.weight, safe_divide(items, expected_items_));
}

void Step::differentiate(const at::Tensor& loss, const BackwardOptions& options) {
  const PhaseScope phase(parts_.times, StepPhase::Backward);
  std::vector<at::Tensor> inputs;
  if (options.optimizer) {
    std::ranges::copy_if(gradients_[parts_.optimizers.position_of(*options.optimizer)].optimizer().parameters(),
                         std::back_inserter(inputs), &at::Tensor::requires_grad);
    if (inputs.empty()) {
      return;
    }
  }
  std::optional<BufferGuard> after_forward;  // Without it, a recomputed batch norm would count the batch twice.
  if (parts_.args.gradient_checkpointing) {
    after_forward.emplace(parts_.model).remember();
  }
  const at::Tensor factor = (current_.weight * gradient_scale().loss_scale).to_tensor(loss.options());
  const at::Tensor gradient = loss.dim() == 0 ? factor : factor.expand_as(loss);
  const bool may_run_inline = parts_.args.use_fused_kernels && inputs.empty() && !options.retain_graph;
  if (!may_run_inline || !backward_inline(loss, gradient)) {
    loss.backward(gradient, options.retain_graph, /*create_graph=*/false,
                  inputs.empty() ? std::nullopt : std::optional<at::TensorList>(inputs));
  }
  if (after_forward) {
    after_forward->restore();
  }
  parts_.parallel.note_backward();
}

MicroBatchSums Step::measure(const ModelOutput& output) {
  parts_.parallel.check_for_gradient_edits(current_.called_backward);
  require_loss(output, *current_.batch);
  const bool is_measured = current_.differentiated && current_.differentiated->are_those_of(output);
  MicroBatchSums sums{.losses = is_measured ? current_.differentiated->meter()
                                            : LossMeter::of(output, num_rows(*current_.batch))};
  if (!current_.called_backward) {  // A subclass that differentiates by itself gives each micro-batch the same weight.
    current_.weight = 1;
    for (OptimizerGradients& gradients : gradients_) {
      count_own_backward(gradients);
    }
  }
  const DeviceScalar loss = sums.losses.total();
  const DeviceScalar items = sums.losses.num_items();
  sums.found_non_finite = current_.found_non_finite + (is_measured ? 0 : loss.is_non_finite());
  sums.weight = is_measured && !items.known() ? current_.weight : current_.weight * items.is_positive();
  sums.weighted_loss = loss * sums.weight;
  for (const OptimizerGradients& gradients : gradients_) {
    sums.gradient_weights.push_back(gradients.current_weight());
  }
  sums.expected_items = expected_items_;
  sums.is_scaled = is_scaled_;
  return sums;
}

void Step::add(const MicroBatchSums& sums) {
  current_.found_non_finite = 0;
  own_.losses.add(sums.losses);
  own_.found_non_finite += sums.found_non_finite;
  own_.weighted_loss += sums.weighted_loss;
  own_.weight += sums.weight;
  for (size_t i = 0; i < gradients_.size(); ++i) {
    gradients_[i].set_current_weight(sums.gradient_weights[i]);
  }
  expected_items_ = sums.expected_items;
  is_scaled_ = sums.is_scaled;
}

void Step::count_own_backward(OptimizerGradients& gradients) const {
  if (parts_.optimizers.grad_scaler() != nullptr && !is_scaled_ &&
      !gradients_of(gradients.optimizer().parameters()).empty()) {
    throw ArgumentError("under fp16, training_step must differentiate with Trainer::backward, which scales the loss");
  }
  gradients.add_weight(1);
}

void Step::count_batch(const Batch& batch) {
  own_.samples += static_cast<double>(num_rows(batch));
  ++own_.batches;
}

void Step::count_tokens(const Batch& batch) {
  const at::Tensor ids = batch.find("input_ids");
  if (!ids.defined() || ids.is_nested()) {
    return;
  }
  const at::Tensor mask = batch.find("attention_mask");
  const bool is_padded =
      mask.defined() && mask.layout() == at::kStrided && !mask.is_nested() && mask.sizes() == ids.sizes();
  tokens_ += is_padded ? DeviceScalar(mask.ne(0).sum()) : static_cast<double>(ids.numel());
}

void Step::rewind() {
  clear_gradients();
  parts_.rollback.rewind();
  micro_batches_run_ = 0;
  expected_items_ = 0;
  own_ = {.found_non_finite = own_.found_non_finite + std::exchange(current_.found_non_finite, 0)};
}

// Reduction

GradientScale Step::gradient_scale() const {
  return {.expected_items = expected_items_,
          .loss_scale = is_scaled_ ? parts_.optimizers.loss_scale() : 1,
          .is_one_batch = size_ == 1 && micro_batches_run_ == 1 && current_.share == 1};
}

void Step::reduce_gradients() {
  own_.found_non_finite += parts_.rollback.found_non_finite();
  reduce(std::nullopt);
  is_reduced_ = true;
  if (!first_pass_losses_) {
    first_pass_losses_ = totals_.losses;
  }
}

void Step::reduce(std::optional<size_t> optimizer) {
  while (true) {
    totals_ = own_;
    totals_.tokens = tokens_;
    totals_.found_non_finite += current_.found_non_finite;
    for (const OptimizerGradients& gradients : gradients_) {
      totals_.gradient_weights.push_back(gradients.weight());
    }
    const std::optional<size_t> reduced = parts_.parallel.reduce_gradients(optimizer, gradient_scale(), totals_);
    has_items_ = totals_.losses.num_items().is_positive();
    if (reduced == optimizer) {
      return;
    }
    // Another rank's `training_step` is updating that optimizer, so this rank must too.
    update(reduced.value_or(0), totals_.gradient_weights[reduced.value_or(0)].is_positive(), {});
  }
}

// The update

bool Step::is_known_non_finite() const {
  return std::ranges::any_of(
      std::array{&current_.found_non_finite, &own_.found_non_finite, &totals_.found_non_finite, &bad_gradient_},
      [](const DeviceScalar* found) { return found->known() > 0; });
}

std::optional<DeviceScalar> Step::measure_norm(size_t optimizer) {
  if (totals_.found_non_finite.known() > 0 || bad_gradient_.known() > 0) {
    return std::nullopt;
  }
  OptimizerGradients& gradients = gradients_[optimizer];
  if (std::optional<DeviceScalar> measured = gradients.measured_norm()) {
    return measured;
  }
  // A device differentiates a step with no items too, and its 0 / 0 is no fault.
  const Scalars inputs = {bad_gradient_, is_reduced_ ? has_items_ : 1};
  FusedOptimizer* fused = device_optimizer(optimizer);
  const auto measure = [&](const Scalars& given) {
    const std::optional<DeviceScalar> norm = fused != nullptr
                                                 ? fused->gradient_norm_on_device()
                                                 : std::optional<DeviceScalar>(gradients.optimizer().gradient_norm());
    return norm ? Scalars{*norm, given[0] + (norm->is_non_finite() * given[1])} : Scalars();
  };
  const Scalars results = fused != nullptr
                              ? parts_.executor.run_on_device(fmt::format("norm {}", optimizer), inputs, measure)
                              : measure(inputs);
  if (results.empty()) {
    return std::nullopt;
  }
  parts_.optimizers.note_gradient(optimizer);
  gradients.note_norm(results[0]);
  bad_gradient_ = results[1];
  return norms_[optimizer] = results[0];
}

FusedOptimizer* Step::device_optimizer(size_t optimizer) const {
  return parts_.optimizers.skips_on_device() ? dynamic_cast<FusedOptimizer*>(&gradients_[optimizer].optimizer())
                                             : nullptr;
}

bool Step::should_update() {
  for (size_t i = 0; i < gradients_.size(); ++i) {
    measure_norm(i);
  }
  return parts_.optimizers.skips_on_device() ? has_items_.known() != 0 && !is_known_non_finite() : is_fit_for_update();
}

void Step::apply_update(std::string_view optimizer, const Closure& closure) {
  const PhaseScope phase(parts_.times, StepPhase::Optimizer);
  const AutocastScope full_precision(parts_.optimizers.device().type(), std::nullopt);
  const size_t position = parts_.optimizers.position_of(optimizer);
  if (is_reduced_) {
    update(position, has_items_, closure);
    return;
  }
  // `training_step` is updating one optimizer by itself, as a GAN's does, so its gradients are not yet reduced.
  if (is_in_micro_batch() && current_.share < 1) {
    throw ArgumentError(
        "auto_find_batch_size has cut the batch, but training_step calls apply_update, which would then see only a "
        "piece; lower the batch size instead");
  }
  if (is_in_micro_batch() && (!current_.called_backward || !gradients_[position].has_weight())) {
    count_own_backward(gradients_[position]);
  }
  parts_.parallel.check_for_gradient_edits(current_.called_backward);
  reduce(position);
  update(position, totals_.gradient_weights[position].is_positive(), closure);
}

void Step::update(size_t optimizer, const DeviceScalar& has_items, const Closure& closure) {
  OptimizerGradients& gradients = gradients_[optimizer];
  if (const std::optional<DeviceScalar> norm = measure_norm(optimizer)) {
    if (parts_.optimizers.skips_on_device()) {
      update_on_device(optimizer, *norm, has_items);
    } else if (has_items.exceeds(found_non_finite()).read() > 0) {
      const bool stepped = gradients.optimizer().step({.max_grad_norm = parts_.args.max_grad_norm,
                                                       .grad_norm = norm->read(),
                                                       .closure = closure,
                                                       .loss = objective()});
      (stepped ? updated_ : bad_gradient_) += 1;
    }
  }
  gradients.clear();
}

void Step::update_on_device(size_t optimizer, const DeviceScalar& norm, const DeviceScalar& has_items) {
  if (parts_.executor.replays_work() || parts_.optimizers.device_scaler() != nullptr) {
    parts_.optimizers.upload_learning_rates(optimizer);
  }
  const auto update = [&](const Scalars& given) {
    const DeviceScalar is_due = given[1].exceeds(given[2] + given[3]);
    device_optimizer(optimizer)->step_on_device(given[0], parts_.args.max_grad_norm, is_due);
    return Scalars{is_due};
  };
  const Scalars inputs = {norm, has_items, totals_.found_non_finite, bad_gradient_};
  updated_ += parts_.executor.run_on_device(fmt::format("update {}", optimizer), inputs, update).front();
  device_optimizer(optimizer)->share_weights();  // A CUDA graph must not capture the broadcasts.
}

/// Returns the loss whose gradient was taken, which a line search needs.
std::optional<double> Step::objective() const {
  const double weight = totals_.weight.read();
  return weight > 0 ? std::optional(totals_.weighted_loss.read() / weight) : std::nullopt;
}

at::Tensor Step::closure_loss() const {
  return at::scalar_tensor(found_non_finite().read() > 0 ? NAN : objective().value_or(0), at::kDouble);
}

// The end

/// It tells the outcomes apart as `StepRecord::wait` does.
void Step::update_device_scaler(DeviceScaler& scaler) const {
  const bool has_gradients = std::ranges::any_of(norms_, [](const auto& norm) { return norm.has_value(); });
  const auto update = [&](const Scalars& given) {
    const DeviceScalar was_skipped = (given[0] + given[1]).is_positive();
    scaler.update(was_skipped, DeviceScalar(1).exceeds(was_skipped + given[2] + given[3]));
    return Scalars();
  };
  parts_.executor.run_on_device(
      "loss scale", {totals_.found_non_finite, bad_gradient_, updated_, has_gradients ? has_items_ : 0}, update);
}

std::shared_ptr<StepRecord> Step::commit() {
  StepRecord::Contents contents{.losses = first_pass_losses_.value_or(LossMeter()),
                                .samples = totals_.samples,
                                .tokens = totals_.tokens,
                                .found_non_finite = totals_.found_non_finite,
                                .bad_gradient = bad_gradient_,
                                .updated = updated_,
                                .may_overflow = may_overflow()};
  for (const std::optional<DeviceScalar>& norm : norms_) {
    if (norm) {
      contents.norms.push_back(*norm);
    }
  }
  auto record = std::make_shared<StepRecord>(std::move(contents));
  parts_.optimizers.leave_training();
  close(record->contents().may_overflow);
  if (DeviceScaler* scaler = parts_.optimizers.device_scaler()) {
    update_device_scaler(*scaler);
  }
  is_committed_ = true;
  parts_.parallel.end_step();
  return record;
}

void Step::close(const DeviceScalar& may_overflow) {
  if (parts_.rollback.has_model_state()) {  // An overflow in the gradients leaves the forward pass's buffers sound.
    parts_.rollback.restore_model(totals_.found_non_finite + where_positive(may_overflow, 0, bad_gradient_));
  }
  clear_gradients();
}

void Step::clear_gradients() {
  for (OptimizerGradients& gradients : gradients_) {
    gradients.clear();
  }
  parts_.optimizers.clear_model_gradients();
}

}  // namespace stoker
