#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <stoker/core/logged_image.h>
#include <stoker/core/logger.h>
#include <stoker/core/metrics.h>
#include <stoker/core/model.h>
#include <stoker/core/stateful.h>
#include <stoker/core/trainer_state.h>
#include <stoker/core/training_arguments.h>

namespace stoker {

class Trainer;

/// Says what the loop does next. The Trainer sets these flags from its arguments before `on_step_end` and
/// `on_epoch_end`, so a callback can add a request or cancel one. A stop waits for the current step to end.
struct TrainerControl {
  bool should_training_stop = false;
  bool should_epoch_stop = false;
  bool should_log = false;
  bool should_evaluate = false;
  bool should_save = false;
  /// A callback that stops the run may say why. The report shows it.
  std::string stop_message{};
};

struct CallbackContext {
  const TrainingArguments& args;
  const TrainerState& state;
  TrainerControl& control;
  Model& model;
  Trainer& trainer;
  const Logger& logger;
};

/// One batch of an evaluation or prediction.
struct PredictionStep {
  const Batch& batch;
  const ModelOutput& output;
  std::string_view metric_key_prefix{};
  /// The count includes this batch.
  int64_t batches_done = 0;
  std::optional<int64_t> num_batches{};
};

/// Holds one batch under `log_predictions`. The tensors are CPU copies, and are undefined where there is no value.
struct LoggedPredictions {
  /// The pass's prefix, such as "eval", "test" or "train_set".
  std::string split{};
  at::Tensor labels{};
  /// Lists the ids best first: `predict_top_k` of them, or else all of a model's own best items, or the best 10 where
  /// it scores every item. Integer predictions, such as generated tokens, appear unchanged.
  at::Tensor ids{};
  /// Holds the scores of `ids`, as float32.
  at::Tensor scores{};
  /// Holds this batch's loss and streaming metrics, without the prefix. A metric without `sums` gives its running
  /// value.
  Metrics metrics{};
};

/// Receives Hugging Face's events, in the same order. What `save_state` writes goes into checkpoints. A resumed run
/// loads it before `on_train_begin`, and again after that and `on_epoch_begin`, so that repeating those two changes
/// nothing.
///
/// Keep `save_state` cheap and free of side effects. `train` also calls it before each step, so that `load_state` can
/// undo a step that fails. A dry run sends its events to callbacks too, and then loads their earlier state.
class Callback : public Stateful {
 public:
  /// Runs in the Trainer's constructor, so a Trainer subclass's overrides are not yet in place.
  virtual void on_init_end(const CallbackContext& /*context*/) {}
  virtual void on_train_begin(const CallbackContext& /*context*/) {}
  virtual void on_epoch_begin(const CallbackContext& /*context*/) {}
  virtual void on_step_begin(const CallbackContext& /*context*/) {}
  /// Runs after each micro-batch of gradient accumulation except the last.
  virtual void on_substep_end(const CallbackContext& /*context*/) {}
  /// Sees the mean of the accumulated gradients before they are checked or clipped, and may change them.
  virtual void on_pre_optimizer_step(const CallbackContext& /*context*/) {}
  /// Runs even if the update was skipped, which `state.last_step` reports.
  virtual void on_optimizer_step(const CallbackContext& /*context*/) {}
  virtual void on_step_end(const CallbackContext& /*context*/) {}
  virtual void on_log(const CallbackContext& /*context*/, const Metrics& /*logs*/) {}
  virtual void on_log_text(const CallbackContext& /*context*/, std::string_view /*name*/, std::string_view /*text*/) {}
  virtual void on_log_images(const CallbackContext& /*context*/, std::string_view /*name*/,
                             const std::vector<LoggedImage>& /*images*/) {}
  virtual void on_prediction_step(const CallbackContext& /*context*/, const PredictionStep& /*step*/) {}
  virtual void on_log_predictions(const CallbackContext& /*context*/, const LoggedPredictions& /*logged*/) {}
  /// Runs once for each `evaluate`, with the metrics of all its datasets.
  virtual void on_evaluate(const CallbackContext& /*context*/, const Metrics& /*metrics*/) {}
  virtual void on_predict(const CallbackContext& /*context*/, const Metrics& /*metrics*/) {}
  /// Runs once the checkpoint is complete. Under `save_in_background`, that is at the end of a later step.
  virtual void on_save(const CallbackContext& /*context*/, const std::filesystem::path& /*checkpoint*/) {}
  virtual void on_epoch_end(const CallbackContext& /*context*/) {}
  virtual void on_train_end(const CallbackContext& /*context*/) {}
  /// Runs after every run, even one that threw or was abandoned. Undo here what `on_train_begin` did.
  virtual void on_cleanup(const CallbackContext& /*context*/) noexcept {}

  /// Returns true if this callback implements `push_to_hub`, so that the Trainer can tell when none does.
  virtual bool pushes_to_hub() const { return false; }
  /// Return true where evaluations change what this callback does to the run, as in early stopping. An exact resume
  /// then requires the same evaluation schedule as the saved run had.
  virtual bool acts_on_evaluations() const { return false; }

  /// Returns the key of this callback's state in checkpoints. The default is the class name, which a rename or another
  /// compiler changes, so a callback with state should override it.
  virtual std::string state_key() const;
  void save_state(SavedState& /*state*/) const override {}
  void load_state(const SavedState& /*state*/) override {}
};

namespace detail {

struct ObservedBatch;

/// A second base for a callback that looks inside forward passes. It gets every training batch, and the first batch of
/// each evaluation.
class BatchObserver {
 public:
  virtual ~BatchObserver() = default;

  /// Must call `forward` once, and return its result.
  virtual ModelOutput observe(const ObservedBatch& batch, const std::function<ModelOutput()>& forward) = 0;
};

}  // namespace detail
}  // namespace stoker
