#include "support/models.h"
#include "support/ranks.h"

namespace stoker::test {
namespace {

/// Has no sums to add up, and reads the batch.
class InputTotal final : public Metric {
 public:
  void reset() override { total_ = 0; }
  void update(const ModelOutput& /*output*/, const Batch& batch) override {
    total_ += batch["inputs"].sum().item<double>();
  }
  Metrics compute() const override { return {{"input_total", total_}}; }

 private:
  double total_ = 0;
};

TEST(RankEvaluation, GathersEachRowOnceAndInOrder) {
  if (!is_rank_of(2)) {
    return;
  }
  int64_t rows_run = 0;
  const auto echo = [&](const Batch& batch) {
    rows_run += num_rows(batch);
    return ModelOutput{.predictions = batch["inputs"]};
  };
  for (const int64_t batch_size : {1, 2, 8}) {
    for (const int64_t rows : {5, 1}) {
      Trainer trainer({.model = from_module(torch::nn::Identity(), echo),
                       .args = quiet_args({{"per_device_eval_batch_size", batch_size}}),
                       .metrics = {accuracy()}});
      const DataSource data = tensor_dataset({{"inputs", at::arange(rows)}, {"labels", at::zeros({rows}, at::kLong)}});
      rows_run = 0;
      const PredictionOutput output = trainer.predict(data);
      EXPECT_EQ(reduce_value(static_cast<double>(rows_run), ReduceOp::Sum), rows);
      EXPECT_TRUE(are_close(output.predictions, at::arange(rows)));
      EXPECT_EQ(output.metrics.at("test_accuracy"), rows == 5 ? 0.2 : 1);
      EXPECT_EQ(trainer.evaluate(data).at("eval_accuracy"), rows == 5 ? 0.2 : 1);
    }
  }
}

TEST(RankEvaluation, EveryKindOfMetricGivesWhatOneProcessDoes) {
  if (!is_rank_of(3)) {
    return;
  }
  const TensorDict data = small_data(29);
  const ComputeMetrics last_row = [](const EvalPrediction& all) {
    return Metrics{{"last", all.predictions[28][0].item<double>()}};
  };
  const std::vector<TrainerConfig> configs = {
      {.model = supervised(small_net(), "cross_entropy"), .metrics = {accuracy(), f1(), perplexity()}},
      {.model = supervised(small_net(), "cross_entropy"), .metrics = {accuracy(), std::make_shared<InputTotal>()}},
      {.model = supervised(small_net(), "cross_entropy"), .compute_metrics = last_row},
      {.model = from_module(torch::nn::Identity(),
                            [](const Batch& batch) {
                              return ModelOutput{.predictions = batch["inputs"].sum(1),
                                                 .loss_terms = {{"size", batch["inputs"].abs().mean(), 2}}};
                            }),
       .metrics = {mse()}}};
  for (TrainerConfig config : configs) {
    config.args = quiet_args({{"per_device_eval_batch_size", 4}});
    const Metrics together = Trainer(config).evaluate(tensor_dataset(data));
    config.args.ddp_enabled = false;
    for (const auto& [name, value] : Trainer(config).evaluate(tensor_dataset(data))) {
      if (!name.ends_with("runtime") && !name.ends_with("per_second")) {
        EXPECT_NEAR(together.at(name), value, 1e-12) << name;
      }
    }
  }
}

}  // namespace
}  // namespace stoker::test
