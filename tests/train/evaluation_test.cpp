#include "support/models.h"

namespace stoker::test {
namespace {

/// Its loss on a sample is the sample's x.
std::shared_ptr<LineModel> identity_model() {
  auto model = std::make_shared<LineModel>();
  model->parameter().detach().fill_(1);
  return model;
}

TEST(Evaluation, AShortLastBatchDoesNotBiasTheLoss) {
  for (const int64_t size : {1, 2, 5}) {
    Trainer trainer({.model = identity_model(),
                     .args = quiet_args({{"per_device_eval_batch_size", size}, {"dataloader_drop_last", true}}),
                     .eval_dataset = line_dataset({1, 1, 1, 1, 6})});
    EXPECT_DOUBLE_EQ(trainer.evaluate().at("eval_loss"), 2.0) << size;
  }
}

TEST(Evaluation, NamedSetsAndCallsHaveTheirOwnPrefixes) {
  const auto spy = std::make_shared<EventSpy>();
  Trainer trainer({.model = identity_model(),
                   .args = quiet_args({{"per_device_eval_batch_size", 2}}),
                   .eval_datasets = {{"easy", line_dataset({1, 1, 1})}, {"hard", line_dataset({5})}},
                   .callbacks = {spy}});
  const Metrics both = trainer.evaluate();
  EXPECT_EQ(both.at("eval_easy_loss"), 1);
  EXPECT_EQ(both.at("eval_hard_loss"), 5);
  EXPECT_NEAR(both.at("eval_easy_samples_per_second") * both.at("eval_easy_runtime"), 3, 1e-9);
  EXPECT_NEAR(both.at("eval_easy_steps_per_second") * both.at("eval_easy_runtime"), 2, 1e-9);
  EXPECT_EQ(std::ranges::count(spy->events(), "evaluate"), 1);

  const Metrics own = trainer.evaluate(line_dataset({7}), {.metric_key_prefix = "holdout"});
  EXPECT_EQ(own.at("holdout_loss"), 7);
  EXPECT_EQ(own.size(), 4U);
  EXPECT_TRUE(fails<DataError>([&] { trainer.evaluate(line_dataset({})); }, {"empty"}));
}

TEST(Evaluation, StreamingAndGatheredMetricsAgree) {
  const ComputeMetrics gathered = [](const EvalPrediction& all) {
    return Metrics{{"right", all.predictions.argmax(1).eq(all.labels).to(at::kDouble).mean().item<double>()}};
  };
  Trainer trainer({.model = supervised(small_net(), "cross_entropy"),
                   .args = quiet_args({{"learning_rate", 0.03}, {"num_train_epochs", 8}}),
                   .train_dataset = tensor_dataset(small_data(128)),
                   .eval_dataset = tensor_dataset(small_data(37)),
                   .metrics = {accuracy(), f1(), perplexity()},
                   .compute_metrics = gathered});
  trainer.evaluate();
  trainer.train();
  const Metrics metrics = trainer.evaluate();
  EXPECT_GT(metrics.at("eval_f1"), 0.7);
  EXPECT_DOUBLE_EQ(metrics.at("eval_accuracy"), metrics.at("eval_right"));
  EXPECT_DOUBLE_EQ(metrics.at("eval_perplexity"), std::exp(metrics.at("eval_loss")));
  EXPECT_EQ(logged(trainer, "eval_loss").size(), 2U) << "the baseline from before the run is kept";
}

/// Predicts its input, and has no parameters.
struct EchoModel : Model {
  ModelOutput forward(const Batch& batch) override {
    return {.predictions = batch["input_ids"],
            .extras = {{"hidden", batch["input_ids"] * 2}, {"cache", at::ones({1})}}};
  }
  TensorDict named_parameters() const override { return {}; }
};

TEST(Predict, GathersInOrderWithoutLabelsAndPadsWidths) {
  const auto data = make_dataset(
      {{{"input_ids", at::tensor({1})}}, {{"input_ids", at::tensor({2, 3})}}, {{"input_ids", at::tensor({4, 5, 6})}}});
  Trainer trainer({.model = std::make_shared<EchoModel>(),
                   .args = quiet_args({{"per_device_eval_batch_size", 2}}),
                   .data_collator = stack_samples,
                   .eval_data_collator = pad_collator(),
                   .metrics = {accuracy()}});
  const PredictionOutput output = trainer.predict(data, {.ignore_keys = {"cache"}});
  EXPECT_THAT(to_vector(output.predictions), ElementsAre(1, 0, -100, 2, 3, -100, 4, 5, 6));
  EXPECT_THAT(output.extras.names(), ElementsAre("hidden"));
  EXPECT_FALSE(output.labels.defined());
  EXPECT_EQ(output.num_samples, 3);
  EXPECT_TRUE(output.metrics.contains("test_runtime"));
  EXPECT_FALSE(output.metrics.contains("test_accuracy"));
  EXPECT_THAT(trainer.state().log_history, IsEmpty());
}

TEST(Predict, ScoresWhereThereAreLabelsUnderAnyNames) {
  const at::Tensor ids = at::arange(4);
  Trainer trainer({.model = std::make_shared<EchoModel>(),
                   .args = quiet_args({{"label_names", "start,end"}}),
                   .metrics = {accuracy()}});
  const PredictionOutput output =
      trainer.predict(tensor_dataset({{"input_ids", ids}, {"start", ids.clamp_max(2)}, {"end", ids + 1}}));
  EXPECT_EQ(output.metrics.at("test_accuracy"), 0.75);
  EXPECT_TRUE(are_close(output.other_labels["end"], ids + 1));
}

TEST(Evaluation, IgnoredKeysAreHiddenFromMetricsDuringTraining) {
  struct ChattyModel : LineModel {
    ModelOutput forward(const Batch& batch) override {
      return {.loss = LineModel::forward(batch).loss, .extras = {{"kept", batch["x"]}, {"past", batch["x"]}}};
    }
  };
  std::vector<std::string> seen;
  Trainer trainer({.model = std::make_shared<ChattyModel>(),
                   .args = sgd_args({{"eval_strategy", "epoch"}}),
                   .train_dataset = line_dataset({1}),
                   .eval_dataset = line_dataset({1}),
                   .compute_metrics = [&](const EvalPrediction& all) {
                     seen = all.extras.names();
                     return Metrics();
                   }});
  trainer.train({.ignore_keys_for_eval = {"past"}});
  EXPECT_THAT(seen, ElementsAre("kept"));
}

TEST(Evaluation, CanKeepGradientsOnForALossThatDifferentiatesTheModel) {
  struct SlopeModel : LineModel {
    ModelOutput forward(const Batch& batch) override {
      const at::Tensor x = batch["x"].clone().requires_grad_();
      return {.loss = torch::autograd::grad({((parameter() + 1) * x * x).sum()}, {x}, {}, true, true)[0].mean()};
    }
  };
  const auto evaluate = [](bool with_gradients) {
    return Trainer(
               {.model = std::make_shared<SlopeModel>(), .args = quiet_args({{"eval_with_gradients", with_gradients}})})
        .evaluate(line_dataset({1, 2}));
  };
  EXPECT_EQ(evaluate(true).at("eval_loss"), 3);
  EXPECT_THROW(evaluate(false), ModelError);
}

TEST(Evaluation, AFailureRestoresTheModes) {
  torch::nn::Sequential net = small_net();
  Trainer trainer({.model = supervised(net, "cross_entropy"), .args = quiet_args()});
  EXPECT_THROW(trainer.evaluate(tensor_dataset({{"inputs", at::ones({2, 5})}})), ModelError);
  EXPECT_TRUE(net[3]->is_training());
  EXPECT_TRUE(c10::GradMode::is_enabled());
}

}  // namespace
}  // namespace stoker::test
