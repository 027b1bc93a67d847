#include "support/models.h"

namespace stoker::test {
namespace {

struct LineRun {
  LineRun(const DataSource& data, const JsonObject& changes, std::vector<std::shared_ptr<Callback>> callbacks = {})
      : trainer({.model = model, .args = sgd_args(changes), .train_dataset = data, .callbacks = std::move(callbacks)}),
        output(trainer.train()) {}

  std::shared_ptr<LineModel> model = std::make_shared<LineModel>();
  Trainer trainer;
  TrainOutput output;
};

TEST(Accumulation, IsTheMeanOverItemsNotTheMeanOfMeans) {
  double seen = 0;
  const auto spy = at_event("pre_optimizer_step", [&](const CallbackContext& context) {
    seen = context.model.named_parameters()["w"].grad().item<double>();
  });
  const LineRun run(batch_loader({line_batch({4}), line_batch({0, 0, 0})}), {{"gradient_accumulation_steps", 2}},
                    {spy});
  EXPECT_DOUBLE_EQ(seen, 1);
  EXPECT_DOUBLE_EQ(run.model->w(), -1);
}

TEST(Accumulation, AShortLastWindowIsAFullUpdate) {
  const LineRun run(line_dataset({1, 1, 1, 1, 1}), {{"gradient_accumulation_steps", 2}});
  EXPECT_DOUBLE_EQ(run.model->w(), -3);
}

TEST(Accumulation, StepsAreRoundedUpSoThatEverySampleIsSeen) {
  std::vector<int> seen(7);
  const auto data = make_dataset(7, [&](int64_t index, Rng& /*rng*/) {
    ++seen[index];
    return line_batch({1});
  });
  const LineRun run(
      data, {{"gradient_accumulation_steps", 3}, {"num_train_epochs", 2}, {"train_sampling_strategy", "random"}});
  EXPECT_EQ(run.output.global_step, 6);
  EXPECT_THAT(seen, ::testing::Each(2));
  EXPECT_EQ(run.trainer.state().epoch, 2.0);
}

TEST(Accumulation, AnySplitOfABatchGivesTheSameRun) {
  const auto train = [](int64_t batch_size, int64_t window) {
    set_seed(0);
    torch::nn::Linear net(4, 3);
    net->to(at::kDouble);
    const TensorDict data = small_data(50);
    const at::Tensor labels = data["labels"].masked_fill(data["inputs"].select(1, 3) > 0.3, kIgnoreIndex);
    Trainer trainer(
        {.model = supervised(net, "cross_entropy"),
         .args = quiet_args({{"per_device_train_batch_size", batch_size},
                             {"gradient_accumulation_steps", window},
                             {"learning_rate", 0.1},
                             {"max_grad_norm", 0.3}}),
         .train_dataset = tensor_dataset({{"inputs", data["inputs"].to(at::kDouble)}, {"labels", labels}})});
    const double loss = trainer.train().training_loss;
    return TensorDict{
        {"weight", net->weight}, {"losses", at::tensor(logged(trainer, "loss"))}, {"mean", at::tensor(loss)}};
  };
  EXPECT_TRUE(are_close(train(4, 3), train(12, 1), 1e-12));
  EXPECT_TRUE(are_close(train(1, 12), train(12, 1), 1e-12));
}

/// Every valid token has a loss of 3, and a batch with none has PyTorch's NaN for a mean.
struct TokenModel : LineModel {
  ModelOutput forward(const Batch& batch) override {
    const at::Tensor valid = batch["labels"] != kIgnoreIndex;
    return {.loss = ((parameter() + 3) * valid).sum() / valid.sum(), .num_items = valid.sum()};
  }
};

TEST(NoValidLabel, AMicroBatchWithoutOneCountsForNothing) {
  const auto model = std::make_shared<TokenModel>();
  Trainer trainer({.model = model,
                   .args = sgd_args({{"gradient_accumulation_steps", 2}}),
                   .train_dataset = tensor_dataset({{"labels", at::tensor({-100, -100, 1, 1}).view({2, 2})}})});
  EXPECT_EQ(trainer.train().training_loss, 3);
  EXPECT_THAT(logged(trainer, "loss"), ElementsAre(3));
  EXPECT_EQ(model->w(), -1);
}

TEST(NoValidLabel, AWindowWithoutOneMakesNoUpdate) {
  const auto model = std::make_shared<TokenModel>();
  model->parameter().detach().fill_(1);
  Trainer trainer({.model = model,
                   .args = sgd_args({{"weight_decay", 0.5}, {"max_non_finite_steps", 1}}),
                   .train_dataset = tensor_dataset({{"labels", at::full({2, 2}, -100)}})});
  EXPECT_EQ(trainer.train().global_step, 2);
  EXPECT_EQ(model->w(), 1);
  EXPECT_EQ(trainer.state().last_step.outcome(), StepOutcome::Empty);
  EXPECT_EQ(trainer.state().skipped_updates, 0);
  EXPECT_THAT(logged(trainer, "loss"), IsEmpty());
}

TEST(NonFinite, ALossIsSkippedCountedAndLeftOutOfTheMean) {
  const auto model = std::make_shared<LineModel>();
  model->parameter().detach().fill_(1);
  Trainer trainer({.model = model,
                   .args = sgd_args({{"learning_rate", 0}, {"logging_steps", 3}}),
                   .train_dataset = line_dataset({2, NAN, 4})});
  const TrainOutput output = trainer.train();
  EXPECT_EQ(output.global_step, 3);
  EXPECT_THAT(logged(trainer, "loss"), ElementsAre(3));
  EXPECT_THAT(logged(trainer, "skipped_updates"), ElementsAre(1));
  EXPECT_EQ(output.metrics.at("train_skipped_updates"), 1);
}

/// The weights, buffers and optimizer state after training on `batches`.
TensorDict state_after(const std::vector<Batch>& batches, int64_t window = 1) {
  torch::nn::Sequential net = small_net();
  net[3]->eval();  // No dropout, whose numbers a skipped step would still use up.
  Trainer trainer(
      {.model = supervised(net, "cross_entropy"),
       .args = sgd_args({{"optim", "adamw"}, {"learning_rate", 0.1}, {"gradient_accumulation_steps", window}}),
       .train_dataset = batch_loader(batches)});
  trainer.train();
  SavedState all{.tensors = state_dict(trainer.model())};
  trainer.optimizer().save_state(all);
  return all.tensors;
}

TEST(NonFinite, AnInputNeverReachesTheWeightsTheBuffersOrTheOptimizer) {
  const Batch good = small_data(8);
  const Batch bad{{"inputs", good["inputs"].clone().index_fill_(0, at::arange(1), NAN)}, {"labels", good["labels"]}};
  EXPECT_TRUE(are_close(state_after({good, bad, good}), state_after({good, good})));
  EXPECT_TRUE(are_close(state_after({good, good, good, bad}, 2), state_after({good, good}, 2)));

  const Batch bad_without_labels{{"inputs", bad["inputs"]}, {"labels", at::full({8}, kIgnoreIndex)}};
  EXPECT_TRUE(are_close(state_after({good, good, bad_without_labels, good}, 2), state_after({good, good}, 2)));
}

TEST(NonFinite, AGradientIsCaughtBehindAFiniteLoss) {
  struct RootModel : LineModel {
    ModelOutput forward(const Batch& /*batch*/) override { return {.loss = parameter().sqrt()}; }
  };
  const auto model = std::make_shared<RootModel>();
  Trainer trainer({.model = model, .args = sgd_args(), .train_dataset = line_dataset({1})});
  trainer.train();
  EXPECT_EQ(model->w(), 0);
  EXPECT_EQ(trainer.state().skipped_updates, 1);
}

TEST(NonFinite, AMaskOfMinusInfinityIsNoFault) {
  struct MaskedModel : LineModel {
    TensorDict named_buffers() const override { return {{"mask", mask}}; }
    at::Tensor mask = at::full({1}, -INFINITY).expand({3});
  };
  const auto model = std::make_shared<MaskedModel>();
  Trainer({.model = model, .args = sgd_args(), .train_dataset = line_dataset({1, NAN, 1})}).train();
  EXPECT_EQ(model->w(), -2);
}

TEST(NonFinite, TooManyInARowStopTheRun) {
  const JsonObject limit = {{"max_non_finite_steps", 2}};
  EXPECT_EQ(LineRun(line_dataset({NAN, 1, NAN, 1}), limit).model->w(), -2);
  EXPECT_TRUE(fails<NonFiniteError>([&] { const LineRun run(line_dataset({1, NAN, INFINITY, 1}), limit); },
                                    {"2 steps in a row", "step 3", "max_non_finite_steps"}));
}

TEST(Rates, TheLoggedOneIsTheOneThatWasUsed) {
  std::vector<double> used;
  double before = 0;
  const auto spy = at_event("step_end", [&](const CallbackContext& context) {
    const auto w = context.model.named_parameters()["w"].item<double>();
    used.push_back(std::exchange(before, w) - w);
  });
  const LineRun run(line_dataset({1, 1, 1, 1}), {{"lr_scheduler_type", "linear"}, {"warmup_steps", 2}}, {spy});
  EXPECT_THAT(used, ElementsAre(0, 0.5, 1, 0.5));
  EXPECT_EQ(logged(run.trainer, "learning_rate"), used);
}

TEST(Rates, TheScheduleAdvancesOnASkippedStepAndARatioRoundsUp) {
  const LineRun run(line_dataset({1, NAN, 1, 1}), {{"lr_scheduler_type", "linear"}, {"warmup_ratio", 0.3}});
  EXPECT_THAT(logged(run.trainer, "learning_rate"), ElementsAre(0, 0.5, 1, 0.5));
}

TEST(Clipping, ScalesTheMeanGradientAndLogsTheNormBeforeIt) {
  const LineRun run(line_dataset({8, 2, 0.25, 0.25}), {{"max_grad_norm", 2}, {"gradient_accumulation_steps", 2}});
  EXPECT_NEAR(run.model->w(), -2.25, 1e-6);
  EXPECT_THAT(logged(run.trainer, "grad_norm"), ElementsAre(5, 0.25));
}

/// The terms are w times the mean of x, and w times the mean of the positive x.
struct TwoTermModel : LineModel {
  ModelOutput forward(const Batch& batch) override {
    const at::Tensor positive = batch["x"].masked_select(batch["x"] > 0);
    return {.loss_terms = {{.name = "all", .loss = (parameter() * batch["x"]).mean()},
                           {.name = "positive",
                            .loss = (parameter() * positive).mean(),
                            .weight = 0.5,
                            .num_items = positive.numel()}}};
  }
};

TEST(LossTerms, AreEachLoggedAsAMeanOverTheirOwnItems) {
  const auto model = std::make_shared<TwoTermModel>();
  model->parameter().detach().fill_(1);
  const auto data = batch_loader({line_batch({6, 2}), line_batch({-1, -3})});
  Trainer trainer({.model = model, .args = sgd_args({{"gradient_accumulation_steps", 2}}), .train_dataset = data});
  const Metrics metrics = trainer.evaluate(data);
  EXPECT_EQ(metrics.at("eval_loss_positive"), 4);
  EXPECT_EQ(metrics.at("eval_loss"), 3);
  trainer.train();
  EXPECT_THAT(logged(trainer, "loss_all"), ElementsAre(1));
  EXPECT_THAT(logged(trainer, "loss_positive"), ElementsAre(4));
  EXPECT_THAT(logged(trainer, "loss"), ElementsAre(3));
  // The micro-batches have 4 and 2 items in all, and gradients of 6 and -2.
  EXPECT_DOUBLE_EQ(model->w(), 1 - (20.0 / 6));
}

}  // namespace
}  // namespace stoker::test
