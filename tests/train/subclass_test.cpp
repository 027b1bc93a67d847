#include "support/models.h"

namespace stoker::test {
namespace {

namespace optim = torch::optim;

/// Notes each virtual method that is called, and leaves its work to the base.
class TracingTrainer : public Trainer {
 public:
  using Trainer::Trainer;
  std::vector<std::string> calls;
  std::vector<EpochLosses> epochs;

#define TRACE(result, name, parameters, ...) \
  result name parameters override {          \
    calls.emplace_back(#name);               \
    return Trainer::name(__VA_ARGS__);       \
  }
  TRACE(Metrics, evaluate, (const DataSource& data, const EvaluateOptions& options), data, options)
  TRACE(void, log, (Metrics logs), logs)
  TRACE(void, save_model, (const std::filesystem::path& folder), folder)

 protected:
  TRACE(ModelOutput, compute_loss, (const Batch& batch), batch)
  TRACE(ModelOutput, training_step, (const Batch& batch), batch)
  TRACE(void, optimizer_step, (const Closure& closure), closure)
  TRACE(ModelOutput, prediction_step, (const Batch& batch, const EvaluationPass& pass), batch, pass)
  TRACE(PredictionOutput, evaluation_loop, (DataLoader & loader, const EvaluationPass& pass), loader, pass)
  TRACE(std::vector<NamedOptimizer>, create_optimizer, ())
  TRACE(std::shared_ptr<Scheduler>, create_scheduler, (const SchedulerOptions& options), options)
  TRACE(std::shared_ptr<DataLoader>, get_train_dataloader, ())
  TRACE(std::shared_ptr<DataLoader>, get_eval_dataloader, (const DataSource& data), data)
  TRACE(std::shared_ptr<DataLoader>, get_test_dataloader, (const DataSource& data), data)
#undef TRACE

  void training_epoch_end(const EpochLosses& losses) override { epochs.push_back(losses); }
};

TEST(Subclass, EveryVirtualMethodIsCalledAndNoneByTheConstructor) {
  const TempFolder folder;
  TracingTrainer trainer({.model = std::make_shared<LineModel>(),
                          .args = sgd_args({{"eval_strategy", "epoch"}, {"output_dir", folder.path()}}),
                          .train_dataset = line_dataset({1}),
                          .eval_dataset = line_dataset({1})});
  EXPECT_THAT(trainer.calls, IsEmpty());
  trainer.train();
  trainer.predict(line_dataset({1}));
  EXPECT_THAT(trainer.calls,
              ElementsAre("get_train_dataloader", "create_optimizer", "create_scheduler", "training_step",
                          "compute_loss", "optimizer_step", "log", "evaluate", "get_eval_dataloader", "evaluation_loop",
                          "prediction_step", "compute_loss", "log", "log", "save_model", "get_test_dataloader",
                          "evaluation_loop", "prediction_step"));
}

TEST(Subclass, AModelMayWriteItsOwnFiles) {
  struct OwnFiles : LineModel, SelfSaving {
    void save_folder(const std::filesystem::path& folder, const SaveFolderOptions& options) const override {
      write_text_file(folder / "own.txt", "mine");
      options.logger.warn("saved by itself");
    }
  };
  const TempFolder folder;
  const LogCapture log;
  Trainer(
      {.model = std::make_shared<OwnFiles>(), .args = quiet_args({{"log_level", "warning"}}), .logger = log.logger()})
      .save_model(folder.path());
  EXPECT_EQ(read_text_file(folder / "own.txt"), "mine");
  EXPECT_FALSE(std::filesystem::exists(folder / "model.safetensors"));
  EXPECT_EQ(log.count("saved by itself"), 1);
}

TEST(Subclass, IsGivenEachEpochsLosses) {
  TracingTrainer trainer({.model = std::make_shared<LineModel>(),
                          .args = sgd_args({{"num_train_epochs", 2}, {"per_device_train_batch_size", 3}}),
                          .train_dataset = line_dataset({1, 1, 1, 1})});
  trainer.train();
  ASSERT_EQ(trainer.epochs.size(), 2U);
  EXPECT_THAT(trainer.epochs[1].steps, ElementsAre(-2, -3));
  EXPECT_EQ(trainer.epochs[1].mean, -2.25);
}

/// The weight after one window of two micro-batches, with `step` for `training_step`.
template <class Step>
double weight_after(Step step) {
  struct Custom : Trainer {
    Custom(TrainerConfig config, Step step) : Trainer(std::move(config)), step(step) {}
    Step step;

   protected:
    ModelOutput training_step(const Batch& batch) override {
      return step([&] { return compute_loss(batch); }, [&](const ModelOutput& output) { backward(output); });
    }
  };
  const auto model = std::make_shared<LineModel>();
  Custom(
      {.model = model, .args = sgd_args({{"gradient_accumulation_steps", 2}}), .train_dataset = line_dataset({1, 3})},
      step)
      .train();
  return model->w();
}

TEST(Subclass, SeveralBackwardPassesInAStepAddUp) {
  EXPECT_EQ(weight_after([](auto forward, auto backward) {
              backward(forward());
              ModelOutput second = forward();
              backward(second);
              return second;
            }),
            -4);
}

TEST(Subclass, MayDifferentiateByItself) {
  EXPECT_EQ(weight_after([](auto forward, auto /*backward*/) {
              ModelOutput output = forward();
              output.loss.backward();
              return output;
            }),
            -2);
}

/// Two players: `a` lowers a times b, and then `b`, seeing the new a, raises it.
class DuelTrainer : public Trainer {
 public:
  explicit DuelTrainer(const std::shared_ptr<torch::nn::Module>& players)
      : Trainer({.model = from_module(players), .args = sgd_args(), .train_dataset = line_dataset({0})}),
        a_(players->register_parameter("a", at::full({}, 2.0))),
        b_(players->register_parameter("b", at::full({}, 4.0))) {}

 protected:
  std::vector<NamedOptimizer> create_optimizer() override {
    return {{.name = "a", .optimizer = sgd({{.parameters = {a_}}}, {.learning_rate = 0.25})},
            {.name = "b", .optimizer = torch_optimizer(std::make_shared<optim::SGD>(std::vector{b_}, 0.5))}};
  }

  ModelOutput training_step(const Batch& /*batch*/) override {
    const at::Tensor first = a_ * b_;
    backward({.loss = first}, {.optimizer = "a"});
    apply_update("a");
    const at::Tensor second = -a_ * b_;
    backward({.loss = second}, {.optimizer = "b"});
    return {.loss_terms = {{.name = "a", .loss = first}, {.name = "b", .loss = second}}};
  }

 private:
  at::Tensor a_;
  at::Tensor b_;
};

TEST(Subclass, CanAlternateBetweenSeveralOptimizers) {
  DuelTrainer trainer(std::make_shared<torch::nn::Module>());
  trainer.train();
  EXPECT_TRUE(are_close(state_dict(trainer.model()), {{"a", at::full({}, 1.0)}, {"b", at::full({}, 4.5)}}));
  EXPECT_THAT(logged(trainer, "loss_b"), ElementsAre(-4));
  EXPECT_THAT(logged(trainer, "learning_rate_b"), ElementsAre(0.5));
  EXPECT_TRUE(are_close(logged(trainer, "grad_norm"), {std::hypot(4, 1)}));
  EXPECT_TRUE(fails<ArgumentError>([&] { trainer.optimizer("c"); }, {"unknown optimizer 'c'", "a, b"}));
}

TEST(Subclass, TheClosureReplaysTheWindowWithTheSameDropoutAndOneUpdateOfTheBuffers) {
  struct Replaying : Trainer {
    using Trainer::Trainer;
    std::vector<double> losses;

   protected:
    void optimizer_step(const Closure& closure) override {
      closure();
      losses.push_back(closure().item<double>());
      Trainer::optimizer_step(closure);
    }
  };
  const auto config = [] {
    return TrainerConfig{.model = supervised(small_net(), "cross_entropy"),
                         .args = quiet_args({{"gradient_accumulation_steps", 2}, {"learning_rate", 0.01}}),
                         .train_dataset = tensor_dataset(small_data(28))};
  };
  Trainer plain(config());
  plain.train();
  Replaying replaying(config());
  replaying.train();
  EXPECT_TRUE(are_close(state_dict(replaying.model()), state_dict(plain.model())));
  EXPECT_TRUE(are_close(replaying.losses, logged(plain, "loss")));
}

TEST(TorchOptimizers, FollowTheScheduleAndTheClippingAndGetTheirRateBack) {
  const auto model = std::make_shared<LineModel>();
  const auto own = std::make_shared<optim::SGD>(std::vector{model->parameter()}, 4.0);
  Trainer trainer({.model = model,
                   .args = sgd_args({{"lr_scheduler_type", "linear"}, {"max_grad_norm", 1}}),
                   .train_dataset = line_dataset({10, 10}),
                   .optimizer = torch_optimizer(own)});
  trainer.train();
  EXPECT_THAT(logged(trainer, "learning_rate"), ElementsAre(4, 2));
  EXPECT_NEAR(model->w(), -6, 1e-5);
  EXPECT_EQ(own->param_groups()[0].options().get_lr(), 4);
}

TEST(TorchOptimizers, CheckAndClipAParameterThatIsUnfrozenLater) {
  const auto model = std::make_shared<LineModel>();
  model->parameter().requires_grad_(false);
  const auto optimizer = torch_optimizer(std::make_shared<optim::SGD>(std::vector{model->parameter()}, 1.0));
  model->parameter().requires_grad_(true);
  Trainer({.model = model,
           .args = sgd_args({{"max_grad_norm", 1}}),
           .train_dataset = line_dataset({10}),
           .optimizer = optimizer})
      .train();
  EXPECT_NEAR(model->w(), -1, 1e-5);
}

TEST(TorchOptimizers, OneWithoutARateWorksOnAConstantScheduleAndExplainsAnyOther) {
  struct Options : optim::OptimizerCloneableOptions<Options> {};
  struct SignDescent : optim::Optimizer {
    explicit SignDescent(const at::Tensor& parameter)
        : Optimizer({optim::OptimizerParamGroup({parameter})}, std::make_unique<Options>()) {}
    at::Tensor step(LossClosure /*closure*/) override {
      const at::Tensor& parameter = param_groups()[0].params()[0];
      return parameter.detach().sub_(parameter.grad().sign());
    }
  };
  const auto train = [](const char* schedule) {
    const auto model = std::make_shared<LineModel>();
    Trainer({.model = model,
             .args = sgd_args({{"lr_scheduler_type", schedule}}),
             .train_dataset = line_dataset({5, 5}),
             .optimizer = torch_optimizer(std::make_shared<SignDescent>(model->parameter()))})
        .train();
    return model->w();
  };
  EXPECT_EQ(train("constant"), -2);
  EXPECT_TRUE(fails<ArgumentError>([&] { train("linear"); }, {"set_lr", "constant"}));
}

TEST(TorchOptimizers, LbfgsSolvesALeastSquaresProblemAcrossUnevenMicroBatches) {
  set_seed(0);
  torch::nn::Linear net(3, 1);
  net->to(at::kDouble);
  const at::Tensor x = at::randn({20, 3}, at::kDouble);
  const at::Tensor y = 50 * at::randn({20, 1}, at::kDouble);
  Trainer({.model = supervised(net, "mse"),
           .args = sgd_args({{"optim", R"({"name_": "lbfgs", "line_search_fn": "strong_wolfe"})"},
                             {"per_device_train_batch_size", 8},
                             {"gradient_accumulation_steps", 3},
                             {"max_grad_norm", 1}}),
           .train_dataset = tensor_dataset({{"inputs", x}, {"labels", y}})})
      .train();
  const at::Tensor exact = at::cat({x, at::ones({20, 1}, at::kDouble)}, 1).pinverse().mm(y).flatten();
  EXPECT_TRUE(are_close(at::cat({net->weight.flatten(), net->bias}), exact, 1e-4));
}

TEST(TorchOptimizers, LbfgsIsRolledBackWhenItWalksIntoANaN) {
  struct CliffModel : LineModel {
    ModelOutput forward(const Batch& /*batch*/) override { return {.loss = (parameter() + 0.01).sqrt()}; }
  };
  const auto model = std::make_shared<CliffModel>();
  Trainer trainer({.model = model, .args = sgd_args({{"optim", "lbfgs"}}), .train_dataset = line_dataset({1})});
  trainer.train();
  EXPECT_EQ(model->w(), 0);
  EXPECT_EQ(trainer.state().skipped_updates, 1);
}

TEST(Registries, TakeAUsersOptimizerScheduleAndLoss) {
  [[maybe_unused]] static const bool registered = [] {
    optimizer_registry().add("hasty", [](OptionReader& options, const auto& groups, const OptimizerDefaults& defaults) {
      return sgd(groups, {.learning_rate = defaults.learning_rate * options.require<double>("haste")});
    });
    scheduler_registry().add("halving", [](OptionReader& /*options*/, const SchedulerOptions& /*run*/) {
      return lambda_scheduler([](int64_t step) { return std::pow(0.5, step); });
    });
    loss_registry().add("bias", [](OptionReader& /*options*/) -> Loss {
      return [](const at::Tensor& predictions, const at::Tensor& labels) { return (predictions - labels).mean(); };
    });
    return true;
  }();
  torch::nn::Linear net(1, 1);
  torch::nn::init::zeros_(net->bias);
  Trainer({.model = supervised(net, "bias"),
           .args = sgd_args({{"optim", R"({"name_": "hasty", "haste": 4})"}, {"lr_scheduler_type", "halving"}}),
           .train_dataset = tensor_dataset({{"inputs", at::zeros({2, 1})}, {"labels", at::zeros({2, 1})}})})
      .train();
  EXPECT_EQ(net->bias.item<double>(), -6);
}

}  // namespace
}  // namespace stoker::test
