#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <stoker/train/trainer_config.h>
#include <stoker/train/training_run.h>

namespace stoker {

struct EvaluateOptions {
  /// Defaults to "eval" for `evaluate`, and to "test" for `predict`.
  std::optional<std::string> metric_key_prefix{};
  /// Names extras that are hidden from metrics and not gathered. The key "predictions" drops the predictions too.
  std::vector<std::string> ignore_keys{};
};

/// Describes one pass of `evaluation_loop`.
struct EvaluationPass {
  std::string metric_key_prefix = "eval";
  std::vector<std::string> ignore_keys{};
  /// Is true under `predict`, which gathers the outputs and accepts data with no labels.
  bool is_prediction = false;
  /// Pads gathered predictions of different widths.
  int64_t prediction_padding = kIgnoreIndex;
  /// Ends the pass after this many batches on each rank.
  std::optional<int64_t> max_batches{};
};

struct NamedOptimizer {
  std::string name{};
  std::shared_ptr<Optimizer> optimizer{};
};

struct BackwardOptions {
  /// If this is set, only that optimizer's parameters get gradients.
  std::optional<std::string> optimizer{};
  bool retain_graph = false;
};

struct EpochLosses {
  /// Holds the mean over all items of the epoch, or NaN if there were none.
  double mean = 0.0;
  /// Holds the loss of each optimizer step that was not skipped, up to the latest 100,000, or `max_log_history`.
  std::vector<double> steps{};
};

/// Owns a model, its optimizers, a scheduler and callbacks, and runs the training loop. Subclass it to change a step.
/// Under DDP, every rank must call `train`, `begin`, `evaluate`, `predict` and `save_checkpoint`.
class Trainer {
 public:
  /// Validates the arguments, and moves the model to its device. It calls no virtual method.
  explicit Trainer(TrainerConfig config);
  Trainer(const Trainer&) = delete;
  Trainer& operator=(const Trainer&) = delete;
  virtual ~Trainer();

  /// Each call is a new run from step 0, which goes on with the same weights and optimizer state.
  virtual TrainOutput train(const TrainOptions& options = {});
  /// Starts a run whose batches the application pushes.
  TrainingRun begin(const RunOptions& options = {});
  /// Scores and logs `dataset`, or else every evaluation set of the config.
  virtual Metrics evaluate(const DataSource& dataset = {}, const EvaluateOptions& options = {});
  /// Gathers the outputs, and scores them where the data has labels.
  virtual PredictionOutput predict(const DataSource& dataset = {}, const EvaluateOptions& options = {});

  /// Adds `step` and `epoch`, appends the entry to the history, and calls `on_log`. If `eval_strategy` is no, a value
  /// under the name of `metric_for_best_model` counts as an evaluation of the present weights.
  virtual void log(Metrics logs);
  /// Adds a text, such as a generated sample, to TensorBoard and report.html.
  void log_text(std::string_view name, std::string_view text);
  /// Adds images to TensorBoard, and to report.html in place of earlier ones of this name.
  void log_images(std::string_view name, std::vector<LoggedImage> images);
  /// Writes model.safetensors, with a pretrained model's configuration and tokenizer, into `folder` or else into
  /// `output_dir`. On ranks other than 0 it does nothing.
  virtual void save_model(const std::filesystem::path& folder = {});
  /// Adds `metrics` to all_results.json, and after a run writes trainer_state.json again. Does nothing without an
  /// `output_dir`.
  void save_metrics(const Metrics& metrics);

  /// Makes the run finish its step, save a checkpoint and return. Any thread may call it, also just before a run.
  void request_stop() noexcept;
  /// Saves a checkpoint now, between steps or after a run: as the new folder `path`, or else in `output_dir`.
  /// From a callback, set `control.should_save` instead, which waits until every callback has had the event.
  std::filesystem::path save_checkpoint(const std::filesystem::path& path = {});
  /// Puts `state` into every checkpoint, and restores it on resuming. Call it before the run.
  void register_state(const std::string& name, std::shared_ptr<Stateful> state);
  /// Loads only a checkpoint's weights, random state and AMP loss scale. The next run creates a new optimizer and
  /// scheduler.
  void load_model_trainer_states_from_checkpoint(const std::filesystem::path& checkpoint);

  /// Gives the next run other data, such as the next day's.
  void set_train_dataset(DataSource dataset);
  /// Makes the next run start with a new scheduler.
  void reset_lr_scheduler();
  void add_callback(std::shared_ptr<Callback> callback);
  void remove_callback(const std::shared_ptr<Callback>& callback);

  Model& model() const;
  const TrainingArguments& args() const;
  const TrainerState& state() const;
  const TrainerConfig& config() const;
  const Logger& logger() const;
  /// Returns the model's device, where a subclass should put its own tensors.
  at::Device device() const;
  /// Returns the optimizer of that name, or else the first. Optimizers and scheduler exist once the first run begins.
  Optimizer& optimizer(std::string_view name = {}) const;
  const std::vector<NamedOptimizer>& optimizers() const;
  Scheduler& lr_scheduler() const;
  /// Returns the entry of `metrics` that `metric_for_best_model` refers to, if there is one.
  std::optional<MetricReading> watched_metric(const Metrics& metrics);

 protected:
  /// Runs the forward pass, in training and in evaluation.
  virtual ModelOutput compute_loss(const Batch& batch);
  /// Trains on one micro-batch: it calls `compute_loss`, then `backward`. The losses that it returns are logged.
  virtual ModelOutput training_step(const Batch& batch);
  /// Updates every optimizer that has gradients. It is not called for a step that is empty or not finite, except on an
  /// accelerator, where the host does not know that yet. There `apply_update` changes nothing instead, and an override
  /// that changes weights by itself must ask `is_fit_for_update` first. `closure` reruns the step's micro-batches with
  /// the same random numbers, and returns their loss.
  virtual void optimizer_step(const Closure& closure);
  virtual void training_epoch_end(const EpochLosses& losses);

  /// Runs one batch of `evaluation_loop` through `compute_loss`, or the model's `forward` to predict without labels.
  virtual ModelOutput prediction_step(const Batch& batch, const EvaluationPass& pass);
  /// Runs one pass in evaluation mode, and returns metrics that carry the prefix. `loader` is this rank's shard, so an
  /// override that does not call this method must combine the ranks' results itself.
  virtual PredictionOutput evaluation_loop(DataLoader& loader, const EvaluationPass& pass);

  /// Runs at the first run, and at a later one if the trainable parameters have changed.
  virtual std::vector<NamedOptimizer> create_optimizer();
  /// Creates the single scheduler, which scales every optimizer's learning rates.
  virtual std::shared_ptr<Scheduler> create_scheduler(const SchedulerOptions& options);
  virtual std::shared_ptr<DataLoader> get_train_dataloader();
  virtual std::shared_ptr<DataLoader> get_eval_dataloader(const DataSource& dataset);
  virtual std::shared_ptr<DataLoader> get_test_dataloader(const DataSource& dataset);

  /// Builds the optimizer that the arguments describe, on these parameters. Call it from `create_optimizer`.
  std::shared_ptr<Optimizer> make_optimizer(const std::vector<ParameterGroup>& groups) const;
  /// Tells `training_step` whether this micro-batch is the last before the optimizer step.
  bool is_last_micro_batch() const;
  /// Accumulates the loss's gradient, weighted by the micro-batch's share of the optimizer step's items. Call it from
  /// `training_step`.
  void backward(const ModelOutput& output, const BackwardOptions& options = {});
  /// Averages, checks, clips, applies and clears one optimizer's gradients. Call it from `training_step` or
  /// `optimizer_step`.
  void apply_update(std::string_view optimizer, const Closure& closure = {});
  /// Tells `optimizer_step` whether the step has items and is finite. It waits for an accelerator.
  bool is_fit_for_update() const;

 private:
  // These call the protected methods above.
  friend class Loop;
  friend class RunSetup;
  friend class EagerExecutor;
  friend class EvaluationRunner;
  friend struct TrainerParts;
  struct Impl;

  std::unique_ptr<Impl> impl_;
};

}  // namespace stoker
