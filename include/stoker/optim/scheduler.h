#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include <stoker/core/metrics.h>
#include <stoker/core/registry.h>
#include <stoker/core/stateful.h>

namespace stoker {

/// Says what share of its base rate an optimizer uses at each step: `optimizer.set_lr_factor(scheduler.factor())`.
class Scheduler : public Stateful {
 public:
  /// The factor for the update that follows `step` earlier ones.
  virtual double factor_at(int64_t step) const = 0;
  /// The factor for the next update.
  double factor() const { return factor_at(steps_taken_); }
  /// Call it after each update.
  void step() { ++steps_taken_; }
  int64_t steps_taken() const { return steps_taken_; }

  /// The steps that it was fitted to. A Trainer fits such a schedule to each run afresh.
  virtual std::optional<int64_t> length() const { return std::nullopt; }
  /// Whether the schedule needs `observe` to be called after each evaluation.
  virtual bool needs_metric() const { return false; }
  virtual void observe(const MetricReading& /*reading*/) {}
  /// Goes back to the start.
  virtual void reset() { steps_taken_ = 0; }

  void save_state(SavedState& state) const override;
  void load_state(const SavedState& state) override;

 private:
  int64_t steps_taken_ = 0;
};

std::shared_ptr<Scheduler> lambda_scheduler(std::function<double(int64_t step)> factor_at,
                                            std::optional<int64_t> length = {});

/// What a schedule may need to know of the run. `get_scheduler` names any that it needs and lacks.
struct SchedulerOptions {
  std::optional<int64_t> num_warmup_steps{};
  std::optional<int64_t> num_training_steps{};
  /// The base rate, for options that are rates themselves, such as `min_lr`.
  std::optional<double> learning_rate{};
  /// For `num_cycles_per_epoch`.
  std::optional<int64_t> steps_per_epoch{};
};

using SchedulerRegistry = Registry<std::shared_ptr<Scheduler>, SchedulerOptions>;

/// Holds the schedules of docs/optimization.md, and whatever you add.
SchedulerRegistry& scheduler_registry();

std::shared_ptr<Scheduler> get_scheduler(const Spec& spec, const SchedulerOptions& options = {});

}  // namespace stoker
