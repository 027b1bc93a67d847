#include "support/mock_device.h"
#include "support/models.h"
#include "support/ranks.h"

namespace stoker::test {
namespace {

/// Its predictions are its inputs, and its loss is their mean. Its buffer tells the Trainer which device it is on.
struct MirrorModel : Model {
  ModelOutput forward(const Batch& batch) override {
    return {.loss = batch["inputs"].to(at::kFloat).mean(),
            .predictions = batch["inputs"],
            .prediction_ids = batch.find("ids")};
  }
  TensorDict named_parameters() const override { return {}; }
  TensorDict named_buffers() const override { return {{"anchor", anchor}}; }

  at::Tensor anchor = at::zeros({1});
};

/// Row `i` ranks item `i` first of 12, and then those after it. Every third row's label is that first item.
TensorDict rotating_scores(int64_t rows) {
  const at::Tensor row = at::arange(rows);
  return {{"inputs", (at::arange(12) - row.unsqueeze(1)).remainder(12).neg().to(at::kFloat)},
          {"labels", (row + row.remainder(3)).remainder(12)}};
}

TrainerConfig mirror_config(const JsonObject& changes) {
  TrainingArguments args = quiet_args({{"per_device_eval_batch_size", 1}});
  args.update(changes);
  return {.model = std::make_shared<MirrorModel>(),
          .args = args,
          .eval_dataset = tensor_dataset(rotating_scores(7)),
          .test_dataset = tensor_dataset(rotating_scores(5)),
          .metrics = {recall_at({1, 2})}};
}

struct PredictionLog : Callback {
  void on_log_predictions(const CallbackContext& /*context*/, const LoggedPredictions& logged) override {
    batches.push_back(logged);
  }
  std::vector<LoggedPredictions> batches;
};

/// Changes each pass before it runs.
class PassChangingTrainer : public Trainer {
 public:
  PassChangingTrainer(TrainerConfig config, std::function<void(EvaluationPass&)> change)
      : Trainer(std::move(config)), change_(std::move(change)) {}

 protected:
  PredictionOutput evaluation_loop(DataLoader& loader, const EvaluationPass& pass) override {
    EvaluationPass changed = pass;
    change_(changed);
    return Trainer::evaluation_loop(loader, changed);
  }

 private:
  std::function<void(EvaluationPass&)> change_;
};

/// Counts the bytes that LibTorch allocates for this thread on the CPU.
class AllocationCount : public c10::MemoryReportingInfoBase {
 public:
  void reportMemoryUsage(void* /*data*/, int64_t bytes, size_t /*allocated*/, size_t /*reserved*/,
                         c10::Device /*device*/) override {
    total += std::max<int64_t>(bytes, 0);
    peak = std::max(peak, in_use += bytes);
  }
  bool memoryProfilingEnabled() const override { return true; }

  static std::shared_ptr<AllocationCount> during(const std::function<void()>& action) {
    auto count = std::make_shared<AllocationCount>();
    const c10::DebugInfoGuard guard(c10::DebugInfoKind::PROFILER_STATE, count);
    action();
    return count;
  }

  int64_t total = 0;
  int64_t in_use = 0;
  int64_t peak = 0;
};

TEST(Predict, TopKKeepsOnlyIdsAndScoresAndStreamingMetricsKeepNothing) {
  constexpr int64_t kRows = 1000;
  constexpr int64_t kItems = 100'000;
  constexpr int64_t kBatchBytes = 10 * kItems * 4;
  const at::Tensor scores = at::arange(kItems, at::kFloat).neg();
  Trainer trainer({.model = from_module(torch::nn::Identity(),
                                        [&](const Batch& batch) { return scores.repeat({num_rows(batch), 1}); }),
                   .args = quiet_args({{"per_device_eval_batch_size", 10}, {"predict_top_k", 10}}),
                   .metrics = {recall_at({20}), ndcg_at({20})}});
  const DataSource data = tensor_dataset({{"labels", at::full({kRows}, 15)}});
  PredictionOutput output;
  const auto predicting = AllocationCount::during([&] { output = trainer.predict(data); });
  EXPECT_TRUE(are_close(output.prediction_ids, at::arange(10).expand({kRows, 10})));
  EXPECT_TRUE(are_close(output.predictions, scores.slice(0, 0, 10).expand({kRows, 10})));
  EXPECT_EQ(output.metrics.at("test_recall_at_20"), 1);
  EXPECT_EQ(predicting->in_use, kRows * ((10 * (4 + 8)) + 8));
  EXPECT_GT(predicting->peak, kBatchBytes);
  EXPECT_LT(predicting->peak, 2 * kBatchBytes);
  EXPECT_LT(AllocationCount::during([&] { trainer.evaluate(data); })->peak, 2 * kBatchBytes);
}

TEST(Predict, CopiesEachRowTwiceHoweverManyBatchesThereAre) {
  const at::Tensor rows = at::rand({1000, 256});
  std::vector<Batch> batches;
  for (const at::Tensor& row : rows.split(1)) {
    batches.push_back({{"inputs", row}});
  }
  Trainer trainer(mirror_config({}));
  PredictionOutput output;
  const auto count = AllocationCount::during([&] { output = trainer.predict(batch_loader(batches)); });
  EXPECT_TRUE(are_close(output.predictions, rows));
  EXPECT_LT(static_cast<double>(count->total), 2.1 * static_cast<double>(rows.nbytes()));
}

TEST(Predict, PadsPredictionsAsThePassSaysAndLabelsAndIdsWithTheirOwnMarks) {
  TrainerConfig config = mirror_config({});
  config.metrics.clear();
  const auto batch_of = [](const std::vector<int64_t>& tokens) {
    const at::Tensor row = at::tensor(tokens).unsqueeze(0);
    return Batch{{"inputs", row}, {"labels", row}, {"ids", row}};
  };
  const PredictionOutput output = PassChangingTrainer(config, [](EvaluationPass& pass) {
                                    pass.prediction_padding = 0;
                                  }).predict(batch_loader({batch_of({5, 2}), batch_of({7, 8, 9, 2})}));
  EXPECT_THAT(to_vector(output.predictions.flatten()), ElementsAre(5, 2, 0, 0, 7, 8, 9, 2));
  EXPECT_THAT(to_vector(output.labels[0]), ElementsAre(5, 2, -100, -100));
  EXPECT_THAT(to_vector(output.prediction_ids[0]), ElementsAre(5, 2, -1, -1));
}

TEST(Predict, MaxBatchesEndsEvenAnEndlessPass) {
  PassChangingTrainer trainer(mirror_config({}), [](EvaluationPass& pass) { pass.max_batches = 3; });
  EXPECT_EQ(trainer.predict().num_samples, 3);
  const auto endless = make_stream(
      [](const StreamPass& /*pass*/) -> SampleReader { return [] { return Sample{{"inputs", at::ones({2})}}; }; });
  EXPECT_EQ(trainer.predict(endless).num_samples, 3);
}

TEST(Predict, ReadsItsOwnTestSetWhereItIsGivenNone) {
  const DataSource unlabelled = tensor_dataset({{"inputs", at::ones({3, 2})}});
  const PredictionOutput output = create_trainer({.model = std::make_shared<MirrorModel>(),
                                                  .args = {{"output_dir", ""}, {"disable_tqdm", true}},
                                                  .test_dataset = unlabelled,
                                                  .metrics = {recall_at({1})}})
                                      .predict();
  EXPECT_TRUE(are_close(output.predictions, at::ones({3, 2})));
  EXPECT_FALSE(output.metrics.contains("test_recall_at_1"));
  EXPECT_EQ(Trainer(mirror_config({})).predict(unlabelled).num_samples, 3);
}

TEST(Predict, TopKCutsAModelsOwnListAndRefusesToLengthenIt) {
  const auto predict = [](int64_t k, const TensorDict& data) {
    return Trainer(mirror_config({{"predict_top_k", k}})).predict(tensor_dataset(data));
  };
  const TensorDict own = {{"inputs", at::tensor({3.0, 2.0, 1.0}).view({1, 3})},
                          {"ids", at::tensor({40, 50, 60}).view({1, 3})}};
  EXPECT_THAT(to_vector(predict(2, own).prediction_ids[0]), ElementsAre(40, 50));
  EXPECT_TRUE(fails<ArgumentError>([&] { predict(4, own); }, {"predict_top_k", "best 4", "only its best 3"}));
  const at::Tensor one_ruled_out = at::tensor({1.0F, -INFINITY, 2.0F}).view({1, 3});
  EXPECT_THAT(to_vector(predict(9, {{"inputs", one_ruled_out}}).prediction_ids[0]), ElementsAre(2, 0, -1));
  EXPECT_TRUE(fails<ModelError>([&] { predict(2, {{"inputs", at::ones({3})}}); }, {"predict_top_k", "float32[1]"}));
}

TEST(Evaluation, MetricsCountEveryNthBatchAndTheLossCountsAll) {
  const Metrics all = Trainer(mirror_config({})).evaluate();
  EXPECT_DOUBLE_EQ(all.at("eval_recall_at_1"), 3.0 / 7);
  for (const auto& [n, recall] : {std::pair(2, 0.5), {3, 1.0}, {100, 1.0}}) {
    const Metrics some = Trainer(mirror_config({{"compute_metrics_each_n_steps", n}})).evaluate();
    EXPECT_EQ(some.at("eval_recall_at_1"), recall) << n;
    EXPECT_EQ(some.at("eval_loss"), all.at("eval_loss"));
  }
}

TEST(Evaluation, LossOnlyScoresAndKeepsNothingElse) {
  TrainerConfig config = mirror_config({{"prediction_loss_only", true}});
  config.compute_metrics = scripted_score({1});
  const Metrics figures = Trainer(config).evaluate();
  EXPECT_EQ(figures.at("eval_loss"), -5.5);
  EXPECT_EQ(figures.size(), 4U) << "the loss and three speeds";
  EXPECT_FALSE(Trainer(config).predict().predictions.defined());
  config.model = from_module(torch::nn::Identity());
  EXPECT_TRUE(fails<ArgumentError>([&] { Trainer(config).predict(); }, {"prediction_loss_only"}));
}

TEST(Evaluation, LogPredictionsGivesEachBatchToTheCallbacks) {
  const auto log = std::make_shared<PredictionLog>();
  TrainerConfig config =
      mirror_config({{"log_predictions", true}, {"predict_top_k", 2}, {"per_device_eval_batch_size", 2}});
  config.callbacks = {log};
  TensorDict data = rotating_scores(5);
  data.set("inputs", data["inputs"].to(at::kBFloat16));
  EXPECT_EQ(Trainer(config).evaluate(tensor_dataset(data)).at("eval_recall_at_2"), 0.8);
  ASSERT_EQ(log->batches.size(), 3U);
  const LoggedPredictions second = log->batches[1];
  EXPECT_EQ(second.split, "eval");
  EXPECT_THAT(to_vector(second.labels), ElementsAre(4, 3));
  EXPECT_THAT(to_vector(second.ids.flatten()), ElementsAre(2, 3, 3, 4));
  EXPECT_EQ(second.scores.scalar_type(), at::kFloat);
  EXPECT_THAT(to_vector(second.scores.flatten().to(at::kLong)), ElementsAre(0, -1, 0, -1));
  EXPECT_EQ(second.metrics, (Metrics{{"loss", -5.5}, {"recall_at_1", 0.5}, {"recall_at_2", 0.5}}));

  config.args.predict_top_k.reset();
  Trainer(config).predict(tensor_dataset({{"inputs", data["inputs"]}}));
  EXPECT_EQ(log->batches.back().split, "test");
  EXPECT_FALSE(log->batches.back().labels.defined());
  EXPECT_THAT(log->batches.back().ids.sizes(), ElementsAre(1, 10));
  config.args.log_predictions = false;
  Trainer(config).evaluate();
  EXPECT_EQ(log->batches.size(), 6U);
}

TEST(MockAccelerator, GatheredOutputsLeaveTheDeviceEveryEvalAccumulationSteps) {
  if (!is_rank_of(1)) {
    return;
  }
  const MockDevice& device = install_mock_device();
  const PredictionOutput expected = Trainer(mirror_config({{"device", "cpu"}, {"predict_top_k", 3}})).predict();
  for (const auto& [steps, waiting] : {std::pair(1, std::vector<int64_t>{0, 0, 0, 0, 0}), {3, {1, 2, 0, 1, 2}}}) {
    Trainer trainer(mirror_config({{"device", "auto"}, {"predict_top_k", 3}, {"eval_accumulation_steps", steps}}));
    std::vector<int64_t> bytes;
    trainer.add_callback(
        at_event("prediction_step", [&](const CallbackContext& /*context*/) { bytes.push_back(device.bytes_in_use); }));
    const PredictionOutput output = trainer.predict();
    ASSERT_EQ(bytes.size(), waiting.size());
    for (size_t i = 0; i < bytes.size(); ++i) {
      EXPECT_EQ(bytes[i] - bytes[2], waiting[i] * ((3 * (4 + 8)) + 8)) << i;
    }
    EXPECT_TRUE(output.predictions.is_cpu());
    EXPECT_TRUE(are_close(output.predictions, expected.predictions));
    EXPECT_TRUE(are_close(output.prediction_ids, expected.prediction_ids));
    EXPECT_EQ(output.metrics.at("test_recall_at_2"), expected.metrics.at("test_recall_at_2"));
  }
}

/// Has no sums, so that the ranks must share their batches.
struct LabelTotal : Metric {
  void reset() override { total = 0; }
  void update(const ModelOutput& output, const Batch& /*batch*/) override {
    total += output.labels.sum().item<double>();
  }
  Metrics compute() const override { return {{"total", total}}; }
  double total = 0;
};

TEST(RankEvaluation, RankingAndItsOptionsGiveWhatOneProcessDoes) {
  if (!is_rank_of(3)) {
    return;
  }
  TensorDict own_lists = rotating_scores(11);
  const auto [scores, ids] = own_lists["inputs"].topk(4);
  own_lists.set("inputs", scores);
  own_lists.set("ids", ids);
  for (const bool has_sums : {true, false}) {
    for (const TensorDict& data : {rotating_scores(11), rotating_scores(1), own_lists}) {
      TrainerConfig config = mirror_config({{"predict_top_k", 3},
                                            {"compute_metrics_each_n_steps", 2},
                                            {"log_predictions", true},
                                            {"eval_steps_on_train_set", 4},
                                            {"per_device_train_batch_size", 2}});
      config.train_dataset = config.eval_dataset = config.test_dataset = tensor_dataset(data);
      config.metrics.push_back(for_task("item", {has_sums ? ndcg_at({3}) : std::make_shared<LabelTotal>()}));
      const auto log = std::make_shared<PredictionLog>();
      config.callbacks = {log};
      PredictionOutput together = Trainer(config).predict();
      EXPECT_EQ(reduce_value(static_cast<double>(log->batches.size()), ReduceOp::Sum), num_rows(data));
      together.metrics.merge(Trainer(config).evaluate());
      config.args.ddp_enabled = false;
      PredictionOutput alone = Trainer(config).predict();
      alone.metrics.merge(Trainer(config).evaluate());
      EXPECT_TRUE(are_close(together.prediction_ids, alone.prediction_ids));
      EXPECT_TRUE(are_close(together.predictions, alone.predictions));
      for (const auto& [name, value] : alone.metrics) {
        if (!name.ends_with("runtime") && !name.ends_with("per_second")) {
          EXPECT_NEAR(together.metrics.at(name), value, 1e-12) << name;
        }
      }
    }
  }
}

}  // namespace
}  // namespace stoker::test
