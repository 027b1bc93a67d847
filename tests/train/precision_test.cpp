#include <ATen/autocast_mode.h>

#include "support/models.h"

namespace stoker::test {
namespace {

/// One float32 weight w, whose loss w * x is computed by a matrix product, and so in float16 under autocast.
std::shared_ptr<Model> narrow_line_model(double factor = 1) {
  const torch::nn::Linear layer(torch::nn::LinearOptions(1, 1).bias(false));
  layer->weight.data().zero_();
  return from_module(
      layer, [factor](auto& self, const Batch& batch) { return self(batch["x"]).to(at::kFloat).mean() * factor; });
}

TrainerConfig fp16_config(const std::vector<float>& x, const JsonObject& changes, const GradScalerOptions& scaler) {
  TrainingArguments args = sgd_args({{"fp16", true}});
  args.update(changes);
  return {.model = narrow_line_model(),
          .args = args,
          .train_dataset = tensor_dataset({{"x", at::tensor(x).unsqueeze(1)}}),
          .grad_scaler = std::make_shared<GradScaler>(scaler)};
}

double only_weight(const Trainer& trainer) {
  return trainer.model().named_parameters()["weight"].item<double>();
}

TEST(Fp16, TheScheduleWaitsWhileTheScalerSkips) {
  Trainer trainer(fp16_config({1, 128, 1, 1}, {{"lr_scheduler_type", "linear"}}, {.init_scale = 1024}));
  std::vector<double> applied_rates;
  trainer.add_callback(at_event("step_end", [&](const CallbackContext& context) {
    if (context.state.last_step.outcome() == StepOutcome::Updated) {
      applied_rates.push_back(context.state.last_step.learning_rate().value_or(NAN));
    }
  }));
  trainer.train();
  EXPECT_THAT(applied_rates, ElementsAre(1, 0.75, 0.5));
  EXPECT_THAT(logged(trainer, "loss_scale"), ElementsAre(1024, 512, 512, 512));
  EXPECT_EQ(only_weight(trainer), -2.25);
  EXPECT_EQ(trainer.state().global_step, 4);
  EXPECT_EQ(trainer.state().skipped_updates, 1);
}

TEST(Fp16, FindingTheScaleIsNoFailureButAGradientThatStaysBadIs) {
  const LogCapture log;
  TrainerConfig config =
      fp16_config(std::vector<float>(20, 8192), {{"log_level", "warning"}, {"learning_rate", 1e-4}}, {});
  config.logger = log.logger();
  Trainer trainer(config);
  trainer.train();
  EXPECT_EQ(trainer.state().skipped_updates, 14);
  EXPECT_EQ(log.text(), "");

  config = fp16_config(std::vector<float>(40, 1), {}, {.init_scale = 16});
  config.model->named_parameters()["weight"].register_hook([](const at::Tensor& gradient) { return gradient * NAN; });
  EXPECT_TRUE(fails<NonFiniteError>([&] { Trainer(config).train(); }, {"10 steps in a row, up to step 14"}));
}

TEST(Fp16, TheScaleAndItsCounterAreTheSavedOnesAfterAResume) {
  const TempFolder folder;
  const auto config = [&] {
    return fp16_config({1, 128, 1, 1, 1, 1}, {{"output_dir", folder.path()}, {"resume_from_checkpoint", "auto"}},
                       {.init_scale = 1024, .growth_interval = 3});
  };
  Trainer first(config());
  first.add_callback(interrupt_at(4));
  first.train();

  Trainer second(config());
  second.train();
  EXPECT_THAT(logged(second, "loss_scale"), ElementsAre(1024, 512, 512, 512, 1024, 1024));

  Trainer loaded(config());
  loaded.load_model_trainer_states_from_checkpoint(folder / "checkpoint-4");
  EXPECT_EQ(loaded.config().grad_scaler->get_scale(), 512);
  EXPECT_EQ(loaded.config().grad_scaler->growth_tracker(), 2);
}

TEST(Fp16, KeepsGradientsThatWouldVanishAndClipsThemUnscaled) {
  TrainerConfig config = fp16_config({1}, {}, {});
  config.model = narrow_line_model(1e-8);
  Trainer faint(config);
  faint.train();
  EXPECT_NEAR(only_weight(faint), -1e-8, 1e-11);

  Trainer clipped(
      fp16_config({4, 2}, {{"max_grad_norm", 0.5}, {"gradient_accumulation_steps", 2}}, {.init_scale = 64}));
  clipped.train();
  EXPECT_THAT(logged(clipped, "grad_norm"), ElementsAre(3));
  EXPECT_NEAR(only_weight(clipped), -0.5, 1e-6);
}

TEST(Fp16, RefusesHalfPrecisionWeightsAndBothPrecisionsAtOnce) {
  const TrainerConfig config = fp16_config({1}, {}, {});
  config.model->to({.dtype = at::kHalf});
  EXPECT_TRUE(fails<ModelError>([&] { Trainer(config).train(); }, {"needs float32 weights", "float16[1, 1]"}));
  EXPECT_TRUE(
      fails<ArgumentError>([] { TrainingArguments{.bf16 = true, .fp16 = true}.validate(); }, {"bf16 and fp16"}));
}

TEST(Fp16, RefusesABackwardPassThatItCannotScale) {
  EXPECT_TRUE(
      fails<ArgumentError>([] { OwnBackwardTrainer(fp16_config({1}, {}, {})).train(); }, {"Trainer::backward"}));
}

TEST(MixedPrecision, RunsTrainingAndEvaluationNarrowAndKeepsWeightsAndPredictionsWide) {
  for (const auto& [flag, dtype] : {std::pair("bf16", at::kBFloat16), {"fp16", at::kHalf}}) {
    std::set<at::ScalarType> seen;
    const Loss loss = [&](const at::Tensor& logits, const at::Tensor& labels) {
      seen.insert(logits.scalar_type());
      return cross_entropy(logits, labels);
    };
    Trainer trainer({.model = supervised(small_net(), loss),
                     .args = quiet_args({{flag, true}, {"max_steps", 60}, {"learning_rate", 0.05}}),
                     .train_dataset = tensor_dataset(small_data(64)),
                     .metrics = {accuracy()}});
    trainer.train();
    const PredictionOutput output = trainer.predict(trainer.config().train_dataset);
    EXPECT_THAT(seen, ElementsAre(dtype));
    EXPECT_GT(output.metrics.at("test_accuracy"), 0.8) << flag;
    EXPECT_EQ(output.predictions.scalar_type(), at::kFloat);
    EXPECT_EQ(trainer.model().named_parameters().tensors().front().scalar_type(), at::kFloat);
  }
}

TEST(MixedPrecision, RegressionLabelsKeepTheirDigits) {
  const LossValue value = Loss("l1")(at::full({1}, 256, at::kBFloat16), at::full({1}, 257.0));
  EXPECT_EQ(value.loss.item<double>(), 1);
}

TEST(MixedPrecision, NoCastWeightGoesStale) {
  // The host's own autocast, with LibTorch's cache of cast weights on, as it is by default.
  at::autocast::set_autocast_enabled(at::kCPU, true);
  TrainerConfig config = fp16_config({1, 1}, {{"fp16", false}, {"bf16", true}, {"eval_on_start", true}}, {});
  config.grad_scaler = nullptr;
  config.eval_dataset = config.train_dataset;
  Trainer trainer(config);
  trainer.train();
  EXPECT_THAT(logged(trainer, "grad_norm"), ElementsAre(1, 1));
  EXPECT_THAT(logged(trainer, "loss"), ElementsAre(0, -1));
  EXPECT_EQ(trainer.evaluate().at("eval_loss"), -2);
  EXPECT_TRUE(at::autocast::is_autocast_enabled(at::kCPU));
  at::autocast::set_autocast_enabled(at::kCPU, false);
}

TEST(MixedPrecision, AnExceptionRestoresTheEarlierState) {
  const AutocastScope outer(at::kCPU, at::kHalf);
  const auto uses_tf32 = [] {
    return at::globalContext().float32Precision(at::Float32Backend::CUDA, at::Float32Op::MATMUL) ==
           at::Float32Precision::TF32;
  };
  const bool was_tf32 = uses_tf32();
  TrainerConfig config = fp16_config({1}, {{"fp16", false}, {"bf16", true}, {"tf32", !was_tf32}}, {});
  config.model = from_module(torch::nn::Linear(1, 1), [&](const Batch& /*batch*/) -> at::Tensor {
    EXPECT_EQ(autocast_dtype(at::kCPU), at::kBFloat16);
    EXPECT_EQ(uses_tf32(), !was_tf32);
    throw std::runtime_error("broken");
  });
  EXPECT_THROW(Trainer(config).train(), std::runtime_error);
  EXPECT_EQ(autocast_dtype(at::kCPU), at::kHalf);
  EXPECT_EQ(at::globalContext().allowTF32CuBLAS(), was_tf32);
}

TEST(MixedPrecision, AnIntegerBufferSurvivesAMoveToBf16) {
  const torch::nn::BatchNorm1d norm(2);
  norm->num_batches_tracked.fill_(257);
  from_module(norm)->to({.dtype = at::kBFloat16});
  EXPECT_EQ(norm->running_mean.scalar_type(), at::kBFloat16);
  EXPECT_EQ(norm->num_batches_tracked.scalar_type(), at::kLong);
  EXPECT_EQ(norm->num_batches_tracked.item<int64_t>(), 257);
}

}  // namespace
}  // namespace stoker::test
