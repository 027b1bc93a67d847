#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "support/testing.h"

namespace stoker::test {

/// One float64 weight, from 0. Each element of the batch's "x" is an item whose loss is w times x, so its gradient is
/// x.
class LineModel : public Model {
 public:
  ModelOutput forward(const Batch& batch) override;
  TensorDict named_parameters() const override { return {{"w", w_}}; }

  double w() const { return w_.item<double>(); }
  const at::Tensor& parameter() const { return w_; }

 private:
  at::Tensor w_ = at::zeros({}, at::kDouble).requires_grad_();
};

/// A batch for `LineModel`.
Batch line_batch(const std::vector<double>& x);
std::shared_ptr<Dataset> line_dataset(const std::vector<double>& x);

/// No files, no output, and a log entry a step; then `changes`.
TrainingArguments quiet_args(const JsonObject& changes = {});
/// The same, with one epoch of plain SGD at a constant rate of 1 on single samples, and no clipping.
TrainingArguments sgd_args(const JsonObject& changes = {});

/// A network with dropout and batch norm, from 4 features to 3 classes. Each call gives the same weights.
torch::nn::Sequential small_net();
/// Learnable data for it. Each call gives the same samples.
TensorDict small_data(int64_t rows);

/// `small_net` on 20 samples in batches of 4 and windows of 2, so 3 steps an epoch and 9 in all, saving into `folder`.
TrainerConfig saving_config(const std::string& folder, const JsonObject& changes = {});
/// The numbers of the checkpoints in `folder`.
std::vector<int64_t> checkpoints_in(const std::string& folder);

/// Differentiates without `Trainer::backward`.
class OwnBackwardTrainer : public Trainer {
 public:
  using Trainer::Trainer;

 protected:
  ModelOutput training_step(const Batch& batch) override {
    ModelOutput output = compute_loss(batch);
    output.loss.backward();
    return output;
  }
};

/// The values that the log's entries have under `key`.
std::vector<double> logged(const Trainer& trainer, const std::string& key);
/// The steps of those entries.
std::vector<double> logged_steps(const Trainer& trainer, const std::string& key);

/// Records each event's name, without "on_", and calls `action` with it.
class EventSpy : public Callback {
 public:
  using Action = std::function<void(const std::string& event, const CallbackContext& context)>;
  explicit EventSpy(Action action = {}) : action_(std::move(action)) {}

  const std::vector<std::string>& events() const { return events_; }

  void on_init_end(const CallbackContext& c) override { note("init_end", c); }
  void on_train_begin(const CallbackContext& c) override { note("train_begin", c); }
  void on_epoch_begin(const CallbackContext& c) override { note("epoch_begin", c); }
  void on_step_begin(const CallbackContext& c) override { note("step_begin", c); }
  void on_substep_end(const CallbackContext& c) override { note("substep_end", c); }
  void on_pre_optimizer_step(const CallbackContext& c) override { note("pre_optimizer_step", c); }
  void on_optimizer_step(const CallbackContext& c) override { note("optimizer_step", c); }
  void on_step_end(const CallbackContext& c) override { note("step_end", c); }
  void on_log(const CallbackContext& c, const Metrics& /*logs*/) override { note("log", c); }
  void on_prediction_step(const CallbackContext& c, const PredictionStep& /*step*/) override {
    note("prediction_step", c);
  }
  void on_evaluate(const CallbackContext& c, const Metrics& /*metrics*/) override { note("evaluate", c); }
  void on_predict(const CallbackContext& c, const Metrics& /*metrics*/) override { note("predict", c); }
  void on_save(const CallbackContext& c, const std::filesystem::path& /*checkpoint*/) override { note("save", c); }
  void on_epoch_end(const CallbackContext& c) override { note("epoch_end", c); }
  void on_train_end(const CallbackContext& c) override { note("train_end", c); }
  void on_cleanup(const CallbackContext& /*context*/) noexcept override { events_.emplace_back("cleanup"); }

 private:
  void note(const std::string& event, const CallbackContext& context);

  Action action_;
  std::vector<std::string> events_;
};

/// Calls `action` at each `event`.
std::shared_ptr<EventSpy> at_event(std::string event, std::function<void(const CallbackContext&)> action);

/// Calls `request_stop` at the end of `step`.
std::shared_ptr<EventSpy> interrupt_at(int64_t step);

/// Reports "score" from `values`, one an evaluation.
ComputeMetrics scripted_score(std::vector<double> values);

}  // namespace stoker::test
