#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include <stoker/train/trainer.h>

#include "train/parallel/strategy.h"
#include "train/step/executor.h"
#include "train/step/measured_losses.h"
#include "train/step/optimizer_gradients.h"
#include "train/step/optimizer_set.h"
#include "train/step/rollback.h"
#include "train/step/step_record.h"
#include "train/step/step_times.h"

namespace stoker {

/// One optimizer step: its micro-batches' weights, sums and gradient norms. It rolls back unless it is committed.
///
/// The step's gradient is the mean over all items, such as tokens, of all micro-batches and ranks. But a model tells
/// its item count only after its forward pass, so the total is not known in advance. Each micro-batch's loss is
/// therefore scaled as if all had the first one's count, and `reduce_gradients` divides by the true total.
///
/// The arithmetic is on `DeviceScalar`s, so that the host never waits for an accelerator.
class Step {
 public:
  struct Parts {
    const TrainingArguments& args;
    Model& model;
    OptimizerSet& optimizers;
    ParallelStrategy& parallel;
    StepExecutor& executor;
    Rollback& rollback;
    StepTimes& times;
    const Logger& logger;
  };

  /// The step will have `size` batches, unless the data ends first.
  Step(int64_t size, const Parts& parts);
  Step(const Step&) = delete;
  Step& operator=(const Step&) = delete;
  ~Step();

  // The executor calls these. A batch is one micro-batch, unless `auto_find_batch_size` has cut it into several.

  void add_batch(Batch batch) { batches_.push_back(std::move(batch)); }
  const std::vector<Batch>& batches() const { return batches_; }
  int64_t size() const { return size_; }
  bool is_full() const { return std::ssize(batches_) >= size_; }
  /// Keep the scope open around the calls up to `add`. `share` is the micro-batch's part of its batch's rows.
  [[nodiscard]] ScopeExit begin_micro_batch(const Batch& batch, double share, bool is_last);
  /// The micro-batch's loss weight depends on this number alone of the step's, so a CUDA graph takes it as an input.
  const DeviceScalar& expected_items() const { return expected_items_; }
  /// Starts the micro-batch again from that number, as if no `Trainer::training_step` had seen it.
  void restart_micro_batch(const DeviceScalar& expected_items);
  MicroBatchSums measure(const ModelOutput& output);
  void add(const MicroBatchSums& sums);
  void count_batch(const Batch& batch);
  /// Goes back to before the first micro-batch, so that all can run again. A NaN that was met is not forgotten.
  void rewind();
  /// It is false once `training_step` may have updated weights by itself.
  bool can_rewind() const { return updated_.known() == 0; }

  // The Trainer's methods of the same names call these.

  void backward(const ModelOutput& output, const BackwardOptions& options);
  void apply_update(std::string_view optimizer, const Closure& closure);
  bool is_last_micro_batch() const { return current_.is_last; }
  /// Waits for the device.
  bool is_fit_for_update() const { return has_items_.exceeds(found_non_finite()).read() > 0; }

  // The loop calls these.

  /// Give it each batch as the loader made it, which costs an accelerator nothing.
  void count_tokens(const Batch& batch);
  /// Turns the accumulated gradients into their mean over the items of all ranks.
  void reduce_gradients();
  /// Measures the gradient norms. It is false where the step has no items, or a loss, buffer or gradient is not finite.
  /// Where the device decides that, it is true, and `apply_update` then changes nothing.
  bool should_update();
  bool is_in_micro_batch() const { return current_.batch != nullptr; }
  /// Returns the loss whose gradient was taken, for an optimizer's closure. It waits for the device.
  at::Tensor closure_loss() const;
  /// Returns the most batches that any rank had.
  int64_t num_batches() const { return totals_.batches; }
  /// Frees the gradients, and returns the results. After a non-finite value it also restores the model's buffers.
  std::shared_ptr<StepRecord> commit();

 private:
  struct MicroBatch {
    const Batch* batch = nullptr;
    double share = 1;
    bool is_last = false;
    bool called_backward = false;
    DeviceScalar weight{};
    DeviceScalar found_non_finite{};
    /// `training_step` usually returns the very losses that it has differentiated, which are then measured only once.
    std::optional<MeasuredLosses> differentiated{};
  };

  void weigh_micro_batch(const DeviceScalar& items);
  void differentiate(const at::Tensor& loss, const BackwardOptions& options);
  /// Accounts for gradients that a subclass made without `Trainer::backward`.
  void count_own_backward(OptimizerGradients& gradients) const;
  GradientScale gradient_scale() const;
  /// Reduces the gradients of one optimizer, or else of all.
  void reduce(std::optional<size_t> optimizer);
  std::optional<DeviceScalar> measure_norm(size_t optimizer);
  /// Returns null unless the device decides whether to update.
  FusedOptimizer* device_optimizer(size_t optimizer) const;
  /// `has_items` is 1 or 0.
  void update(size_t optimizer, const DeviceScalar& has_items, const Closure& closure);
  void update_on_device(size_t optimizer, const DeviceScalar& norm, const DeviceScalar& has_items);
  void update_device_scaler(DeviceScaler& scaler) const;
  void clear_gradients();
  void close(const DeviceScalar& may_overflow);

  DeviceScalar found_non_finite() const { return totals_.found_non_finite + bad_gradient_; }
  bool is_known_non_finite() const;
  /// A gradient that is still not finite at a loss scale of 1 has some other cause.
  DeviceScalar may_overflow() const { return parts_.optimizers.loss_scale().exceeds(1); }
  std::optional<double> objective() const;

  Parts parts_;
  int64_t size_;
  std::vector<Batch> batches_;
  MicroBatch current_;
  int64_t micro_batches_run_ = 0;
  /// The step would have this many items if every micro-batch were like the first.
  DeviceScalar expected_items_;
  bool is_scaled_ = false;
  bool is_reduced_ = false;
  bool is_committed_ = false;

  StepTotals own_;
  DeviceScalar tokens_;  // It outlasts a `rewind`.
  /// These are the totals of all ranks, as of the latest reduction.
  StepTotals totals_;
  DeviceScalar has_items_;
  /// A line search repeats the step, but the first pass's losses are the ones to log.
  std::optional<LossMeter> first_pass_losses_;
  // These two have an entry for each optimizer.
  std::vector<OptimizerGradients> gradients_;
  std::vector<std::optional<DeviceScalar>> norms_;
  DeviceScalar bad_gradient_;
  DeviceScalar updated_;
};

}  // namespace stoker
