// An evaluation on an accelerator gives the CPU's results, and its waits do not grow with its batches.

#include "eval/readback_queue.h"
#include "support/accelerator.h"
#include "support/mock_device.h"
#include "support/models.h"
#include "support/ranks.h"

namespace stoker::test {
namespace {

/// Returns its batch's fields as its output, so that every device scores the same numbers. It returns its predictions
/// in one buffer, which the next batch overwrites.
class EchoModel : public Model {
 public:
  ModelOutput forward(const Batch& batch) override {
    const at::Tensor& predictions = batch["predictions"];
    if (!buffer_.defined() || buffer_.sizes() != predictions.sizes()) {
      buffer_ = at::empty_like(predictions);
    }
    return {.loss = batch["loss"].max(),
            .num_items = batch["loss"].ge(0).sum(),
            .predictions = buffer_.copy_(predictions),
            .prediction_ids = batch.find("ids")};
  }
  TensorDict named_parameters() const override { return {{"w", w_}}; }

 private:
  at::Tensor w_ = at::zeros({1}).requires_grad_();
  at::Tensor buffer_;
};

struct EchoCase {
  std::string name;
  std::vector<std::shared_ptr<Metric>> metrics;
  TensorDict data;
};

constexpr int64_t kEchoRows = 64;

std::vector<EchoCase> echo_cases() {
  set_seed(1);
  const at::Tensor scores = at::randint(6, {kEchoRows, 30}, at::kFloat);  // These have many ties.
  const at::Tensor distinct = at::rand({kEchoRows, 30});
  const at::Tensor classes = at::randint(30, {kEchoRows}, at::kLong);
  const at::Tensor some_classes = classes.masked_fill(classes.lt(5), kIgnoreIndex);
  const at::Tensor items =
      at::randint(30, {kEchoRows, 4}, at::kLong).masked_fill(at::rand({kEchoRows, 4}).lt(0.6), kIgnoreIndex);
  const auto [best, ids] = distinct.topk(10);
  const auto tokens = [] { return at::randint(2, {kEchoRows, 5}, at::kLong); };
  return {
      {"loss", {}, {{"predictions", scores}, {"labels", classes}}},
      {"perplexity", {perplexity()}, {{"predictions", scores}, {"labels", classes}}},
      {"classes",
       {accuracy(), f1(), top_k_accuracy(3), roc_auc(), confusion_matrix(30)},
       {{"predictions", distinct}, {"labels", some_classes}}},
      {"one-hot", {accuracy(), f1()}, {{"predictions", distinct}, {"labels", at::one_hot(classes, 30)}}},
      {"yes or no",
       {accuracy({.threshold = 0.5}), f1({.classes = {.threshold = 0.5}}), average_precision()},
       {{"predictions", distinct}, {"labels", scores.gt(2).to(at::kFloat)}}},
      {"mse", {mse({.ignore_index = 0}), r2({.ignore_index = 0})}, {{"predictions", distinct}, {"labels", scores}}},
      {"ranking",
       {recall_at({3, 10}), ndcg_at({8}), map_at({5}), mrr_at({9}), precision_at({7})},
       {{"predictions", scores}, {"labels", items}}},
      {"own top-k", {recall_at({10}), ndcg_at({5})}, {{"predictions", best}, {"ids", ids}, {"labels", items}}},
      {"task",
       {for_task("item", {recall_at({10}), accuracy()})},
       {{"predictions", distinct}, {"labels", some_classes}}},
      {"text", {bleu(), exact_match(), token_error_rate()}, {{"predictions", tokens()}, {"labels", tokens()}}},
  };
}

Trainer echo_trainer(const EchoCase& given, const JsonObject& changes = {}) {
  TrainingArguments args = quiet_args({{"device", "auto"}, {"per_device_eval_batch_size", 4}});
  args.update(changes);
  return Trainer({.model = std::make_shared<EchoModel>(), .args = args, .metrics = given.metrics});
}

std::shared_ptr<Dataset> echo_data(const EchoCase& given, int64_t rows = kEchoRows) {
  TensorDict data = {{"loss", at::linspace(0, 3, rows)}};
  for (const auto& [name, tensor] : given.data) {
    data.set(name, tensor.slice(0, 0, rows));
  }
  return tensor_dataset(data);
}

Metrics without_speed(Metrics metrics) {
  std::erase_if(metrics, [](const auto& entry) {
    return entry.first.ends_with("_runtime") || entry.first.ends_with("_per_second");
  });
  return metrics;
}

class AcceleratorEvaluation : public AcceleratorTest {};

TEST_P(AcceleratorEvaluation, GivesExactlyTheCpusMetricsAndPredictions) {
  if (!is_ready()) {
    return;
  }
  for (const EchoCase& each : echo_cases()) {
    SCOPED_TRACE(each.name);
    for (JsonObject changes :
         {JsonObject(), JsonObject{{"eval_accumulation_steps", 3}}, JsonObject{{"log_predictions", true}}}) {
      Trainer trainer = echo_trainer(each, changes);
      ASSERT_FALSE(trainer.device().is_cpu());
      const PredictionOutput output = trainer.predict(echo_data(each));
      changes.set("device", "cpu");
      const PredictionOutput expected = echo_trainer(each, changes).predict(echo_data(each));
      EXPECT_EQ(without_speed(output.metrics), without_speed(expected.metrics));
      EXPECT_TRUE(are_close(output.predictions, each.data["predictions"]));
      EXPECT_TRUE(are_close(output.labels, each.data["labels"]));
    }
  }
}

TEST_P(AcceleratorEvaluation, SumsInDouble) {
  if (!is_ready()) {
    return;
  }
  const at::Tensor values = at::ones({101});
  values[0].fill_(1 << 25);  // In float32, adding 1 to this changes nothing.
  const auto data = tensor_dataset({{"loss", values}, {"predictions", values}, {"labels", at::zeros({101})}});
  const Metrics metrics = echo_trainer({"mse", {mse()}, {}}, {{"per_device_eval_batch_size", 1}}).evaluate(data);
  EXPECT_EQ(metrics.at("eval_loss"), (0x1p25 + 100) / 101);
  EXPECT_EQ(metrics.at("eval_mse"), (0x1p50 + 100) / 101);
}

TEST_P(AcceleratorEvaluation, NamesBadLabelsAndForgetsTheFailedPass) {
  if (!is_ready()) {
    return;
  }
  const auto expect_named = [](const std::shared_ptr<Metric>& metric, const at::Tensor& labels,
                               std::string_view message) {
    const EchoCase good{"good", {metric}, {{"predictions", at::rand({kEchoRows, 3})}, {"labels", labels}}};
    EchoCase bad = good;
    bad.data.set("labels", labels.clone());
    bad.data["labels"].slice(0, 21, 30).fill_(7);
    Trainer trainer = echo_trainer(good);
    const Metrics expected = without_speed(trainer.evaluate(echo_data(good)));
    EXPECT_TRUE(fails<Error>([&] { trainer.evaluate(echo_data(bad)); }, {message}));
    EXPECT_EQ(without_speed(trainer.evaluate(echo_data(good))), expected);
  };
  const at::Tensor classes = at::randint(3, {kEchoRows}, at::kLong);
  expect_named(recall_at({2}), classes, "recall_at_2 was given the label 7, but an item id is from 0 to 2");
  expect_named(accuracy({.threshold = 0.5}), at::one_hot(classes, 3), "not all 0 or 1");
  expect_named(f1(), at::one_hot(classes, 3), "f1 was given one score a label");
}

STOKER_RUN_ON_ACCELERATORS(AcceleratorEvaluation);

TEST(MockDevice, AnEvaluationWaitsOnceHoweverManyBatchesItHas) {
  if (!is_rank_of(1)) {
    return;
  }
  const MockDevice& mock = install_mock_device();
  for (const EchoCase& each : echo_cases()) {
    for (const JsonObject& changes : {JsonObject(), JsonObject{{"eval_accumulation_steps", 2}}}) {
      Trainer trainer = echo_trainer(each, changes);
      for (const int64_t rows : {int64_t{8}, kEchoRows}) {
        const int64_t before = mock.waits;
        trainer.evaluate(echo_data(each, rows));
        EXPECT_EQ(mock.waits, before + 1) << each.name;
        trainer.predict(echo_data(each, rows));
        EXPECT_EQ(mock.waits, before + 2) << each.name;
      }
    }
  }
  Trainer trainer({.model = supervised(small_net(), "cross_entropy"),
                   .args = quiet_args({{"device", "mock"}, {"bf16", true}, {"predict_top_k", 2}}),
                   .metrics = {accuracy(), f1(), perplexity()}});
  const int64_t before = mock.waits;
  trainer.predict(tensor_dataset(small_data(200)));
  EXPECT_EQ(mock.waits, before + 1);
}

TEST(MockDevice, OnlySoMuchIsOnItsWayToTheHost) {
  if (!is_rank_of(1)) {
    return;
  }
  const MockDevice& mock = install_mock_device();
  const auto batches_without_a_wait = [&](size_t bytes) {
    const TensorDict batch = {
        {"x", at::empty({static_cast<int64_t>(bytes)}, at::device(select_device()).dtype(at::kByte))}};
    ReadbackQueue readbacks;
    size_t added = 0;
    for (const int64_t before = mock.waits; mock.waits == before && added < 2 * ReadbackQueue::kMaxBatches; ++added) {
      readbacks.add(batch, [](const TensorDict& read) { EXPECT_EQ(read["x"].cpu().dim(), 1); });
    }
    return added - 1;
  };
  EXPECT_EQ(batches_without_a_wait(1), ReadbackQueue::kMaxBatches);
  EXPECT_EQ(batches_without_a_wait(ReadbackQueue::kMaxBytes / 4), 4);
  EXPECT_EQ(batches_without_a_wait(ReadbackQueue::kMaxBytes + 1), 0);
}

TEST(MockDevice, RanksAddUpWhatTheirDevicesStillOwed) {
  if (!is_rank_of(2)) {
    return;
  }
  install_mock_device();
  for (const EchoCase& each : echo_cases()) {
    const Metrics alone = echo_trainer(each, {{"device", "cpu"}, {"ddp_enabled", false}}).evaluate(echo_data(each));
    const Metrics together = echo_trainer(each).evaluate(echo_data(each));
    for (const auto& [name, value] : without_speed(alone)) {
      EXPECT_NEAR(together.at(name), value, 1e-12) << each.name << ": " << name;
    }
  }
}

}  // namespace
}  // namespace stoker::test
