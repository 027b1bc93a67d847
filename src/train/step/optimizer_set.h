#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include <stoker/train/trainer.h>

#include "train/step/device_scaler.h"
#include "train/step/trainable_set.h"

namespace stoker {

/// Maps each parameter to the names of the optimizers that hold it.
using ParameterHolders = std::unordered_map<const at::TensorImpl*, std::vector<std::string>>;
ParameterHolders holders_of_parameters(const std::vector<NamedOptimizer>& optimizers);

/// A Trainer's optimizers, learning rate scheduler and gradient scaler. They outlive a run.
class OptimizerSet {
 public:
  /// It calls `Trainer::create_optimizer`.
  using CreateOptimizers = std::function<std::vector<NamedOptimizer>()>;

  /// `grad_scaler` is null without fp16 AMP.
  OptimizerSet(Model& model, CreateOptimizers create, GradScaler* grad_scaler, const Logger& logger)
      : model_(&model), create_(std::move(create)), grad_scaler_(grad_scaler), logger_(&logger) {}

  /// Returns a set for the same model that has made nothing yet.
  OptimizerSet fresh() const { return {*model_, create_, grad_scaler_, *logger_}; }
  /// Keeps the optimizers of the last run unless the model's trainable parameters have changed.
  void prepare_optimizers();
  /// Makes the optimizers again within a run, for the parameters of these names, each of which keeps its state.
  void remake_optimizers(const NameList& names);
  /// Keeps the scheduler of the last run unless it was reset, or was fitted to that run's length.
  void prepare_scheduler(const std::function<std::shared_ptr<Scheduler>()>& create);
  void reset_optimizers() { optimizers_.clear(); }
  void reset_scheduler() { wants_fresh_scheduler_ = true; }

  /// Call it before a run's first step, and after `remake_optimizers`.
  void prepare_steps(bool is_resumed);
  /// Gives the optimizers the scheduler's learning rates for the next step.
  void apply_schedule();
  /// Puts the learning rates of an optimizer that steps on the device there. Call it just before the update.
  void upload_learning_rates(size_t optimizer) const;
  /// Warns where an application pushes a step past the end of a schedule that has decayed to 0.
  void warn_if_beyond_schedule(const TrainerState& state) const;
  /// Frees the gradients of the model's parameters, also of those that no optimizer holds.
  void clear_model_gradients() const;
  /// Returns 1 without fp16 AMP.
  DeviceScalar loss_scale() const;
  /// Adjusts the AMP loss scale. Returns false where the step overflowed, and so must not advance the scheduler. Where
  /// only the device knows that yet, it returns true, and `follow_device` puts the scheduler back later.
  bool update_grad_scaler(const StepOutput& step) const;
  void advance_schedule();
  /// Completes what a failed step could not do without the other ranks. Every rank must call it.
  void leave_training() const;
  /// Call it for each step, in order, once its outcome is known. Returns whether later steps' learning rates have
  /// changed.
  bool follow_device(StepOutcome outcome);
  void note_gradient(size_t optimizer) { is_idle_[optimizer] = false; }
  /// Warns, once, of each among several optimizers that has had no gradient yet.
  void warn_of_idle_optimizers(const TrainerState& state);
  /// Leaves a user's optimizer with the learning rates that it came with.
  void end_run();

  const std::vector<NamedOptimizer>& optimizers() const { return optimizers_; }
  /// An empty name means the first optimizer.
  size_t position_of(std::string_view name) const;
  /// Returns that of the first optimizer's first group, if it has one.
  std::optional<double> learning_rate() const;
  Scheduler& scheduler() const;
  GradScaler* grad_scaler() const { return grad_scaler_; }
  /// Returns null unless the device adjusts the loss scale.
  DeviceScaler* device_scaler() { return device_scaler_ ? &*device_scaler_ : nullptr; }
  TrainableSet& trainable() { return trainable_set_; }
  /// Returns the device of the model's first parameter, as of `prepare_steps`.
  at::Device device() const { return device_; }
  /// Whether the device skips non-finite steps by itself, so that the host need not wait for it.
  bool skips_on_device() const { return skips_on_device_; }

 private:
  /// Returns the optimizers that the new ones replace.
  std::vector<NamedOptimizer> make_optimizers();
  double factor_at(int64_t position) const;
  bool update_host_scaler(StepOutcome outcome) const;

  Model* model_;
  CreateOptimizers create_;
  GradScaler* grad_scaler_;
  const Logger* logger_;

  std::vector<NamedOptimizer> optimizers_;
  std::vector<NamedOptimizer> retired_;  // A callback may still hold a reference to one.
  std::vector<at::Tensor> trainable_;
  TrainableSet trainable_set_;
  std::shared_ptr<Scheduler> scheduler_;
  bool wants_fresh_scheduler_ = false;

  std::vector<at::Tensor> model_parameters_;
  at::Device device_ = at::kCPU;
  bool skips_on_device_ = false;
  std::vector<bool> is_idle_;

  /// The latest step took its learning rates from this position of the schedule, as far as the host knows.
  int64_t schedule_position_ = 0;
  std::optional<DeviceScaler> device_scaler_;
  /// This many steps have advanced the scheduler, though the device may have skipped them.
  int64_t unconfirmed_steps_ = 0;
  /// The host has heard of this many of the device scaler's `skipped_steps`.
  int64_t confirmed_skips_ = 0;
};

}  // namespace stoker
