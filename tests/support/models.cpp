#include "support/models.h"

#include "checkpoint/layout.h"

namespace stoker::test {

ModelOutput LineModel::forward(const Batch& batch) {
  const at::Tensor losses = w_ * batch["x"];
  return {.loss = losses.mean(), .num_items = losses.numel(), .predictions = losses};
}

Batch line_batch(const std::vector<double>& x) {
  return {{"x", at::tensor(x)}};
}

std::shared_ptr<Dataset> line_dataset(const std::vector<double>& x) {
  return tensor_dataset(line_batch(x));
}

TrainingArguments quiet_args(const JsonObject& changes) {
  TrainingArguments args{
      .output_dir = "", .logging_steps = 1, .log_level = LogLevel::Error, .disable_tqdm = true, .device = "cpu"};
  args.update(changes);
  return args;
}

TrainingArguments sgd_args(const JsonObject& changes) {
  TrainingArguments args = quiet_args({{"num_train_epochs", 1},
                                       {"per_device_train_batch_size", 1},
                                       {"learning_rate", 1.0},
                                       {"lr_scheduler_type", "constant"},
                                       {"optim", "sgd"},
                                       {"max_grad_norm", 0.0},
                                       {"train_sampling_strategy", "sequential"}});
  args.update(changes);
  return args;
}

torch::nn::Sequential small_net() {
  namespace nn = torch::nn;
  set_seed(1);
  nn::Sequential net(nn::Linear(4, 16), nn::BatchNorm1d(16), nn::ReLU(), nn::Dropout(0.2), nn::Linear(16, 3));
  return net;
}

TensorDict small_data(int64_t rows) {
  Rng rng(2);
  const at::Tensor inputs = at::randn({rows, 4}, make_generator(rng));
  return {{"inputs", inputs}, {"labels", inputs.slice(1, 0, 3).argmax(1)}};
}

TrainerConfig saving_config(const std::string& folder, const JsonObject& changes) {
  TrainerConfig config{.model = supervised(small_net(), "cross_entropy"),
                       .args = quiet_args({{"output_dir", folder},
                                           {"per_device_train_batch_size", 4},
                                           {"gradient_accumulation_steps", 2},
                                           {"learning_rate", 0.05},
                                           {"report_to", "none"},
                                           {"save_steps", 2}}),
                       .train_dataset = tensor_dataset(small_data(20)),
                       .eval_dataset = tensor_dataset(small_data(9))};
  config.args.update(changes);
  return config;
}

std::vector<int64_t> checkpoints_in(const std::string& folder) {
  std::vector<int64_t> numbers;
  for (const auto& [number, path] : layout::list_checkpoints(folder)) {
    numbers.push_back(number);
  }
  return numbers;
}

namespace {

std::vector<double> column_of_entries_with(const Trainer& trainer, const std::string& key, const std::string& column) {
  std::vector<double> values;
  for (const Metrics& entry : trainer.state().log_history) {
    if (entry.contains(key)) {
      values.push_back(entry.at(column));
    }
  }
  return values;
}

}  // namespace

std::vector<double> logged(const Trainer& trainer, const std::string& key) {
  return column_of_entries_with(trainer, key, key);
}

std::vector<double> logged_steps(const Trainer& trainer, const std::string& key) {
  return column_of_entries_with(trainer, key, "step");
}

void EventSpy::note(const std::string& event, const CallbackContext& context) {
  events_.push_back(event);
  if (action_) {
    action_(event, context);
  }
}

std::shared_ptr<EventSpy> at_event(std::string event, std::function<void(const CallbackContext&)> action) {
  return std::make_shared<EventSpy>(
      [event = std::move(event), action = std::move(action)](const std::string& name, const CallbackContext& context) {
        if (name == event) {
          action(context);
        }
      });
}

std::shared_ptr<EventSpy> interrupt_at(int64_t step) {
  return at_event("step_end", [step](const CallbackContext& context) {
    if (context.state.global_step == step) {
      context.trainer.request_stop();
    }
  });
}

ComputeMetrics scripted_score(std::vector<double> values) {
  return [values = std::move(values), next = std::make_shared<size_t>(0)](const EvalPrediction& /*prediction*/) {
    return Metrics{{"score", values.at((*next)++)}};
  };
}

}  // namespace stoker::test
