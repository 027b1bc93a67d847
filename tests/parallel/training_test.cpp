// Each test runs as real processes on loopback.

#include <csignal>

#include "support/models.h"
#include "support/ranks.h"

namespace stoker::test {
namespace {

/// This rank's entry of `batches`, as its own data.
DataSource own_line_batches(const std::vector<std::vector<std::vector<double>>>& batches) {
  std::vector<Batch> own;
  for (const std::vector<double>& x : batches.at(static_cast<size_t>(get_rank()))) {
    own.push_back(line_batch(x));
  }
  return per_rank(batch_loader(own));
}

std::shared_ptr<Stream> stream_of_ones(int64_t count) {
  return make_stream([count](const StreamPass& /*pass*/) -> SampleReader {
    return [left = count]() mutable {
      return left-- > 0 ? std::optional(Sample{{"x", at::ones({}, at::kDouble)}}) : std::nullopt;
    };
  });
}

/// Starts from other weights on each rank.
torch::nn::Sequential rank_net() {
  set_seed(static_cast<uint64_t>(get_rank()));
  torch::nn::Sequential net(torch::nn::Linear(4, 16), torch::nn::Tanh(), torch::nn::Linear(16, 3));
  return net;
}

/// Trains as the ranks together at `batch_size`, and as one process at that many times the size.
template <class TrainerClass = Trainer>
void expect_as_one_process(TrainerConfig config, int64_t batch_size, double tolerance = 1e-5) {
  config.args.per_device_train_batch_size = batch_size;
  config.model = supervised(rank_net(), "cross_entropy");
  TrainerClass together(config);
  const TrainOutput output = together.train();
  EXPECT_TRUE(is_same_on_all_ranks(state_dict(together.model())));
  if (is_main_process()) {
    config.args.per_device_train_batch_size = batch_size * get_world_size();
    config.args.ddp_enabled = false;
    config.model = supervised(rank_net(), "cross_entropy");
    TrainerClass alone(config);
    EXPECT_EQ(alone.train().global_step, output.global_step);
    EXPECT_TRUE(are_close(logged(together, "loss"), logged(alone, "loss"), tolerance));
    EXPECT_TRUE(are_close(logged(together, "epoch"), logged(alone, "epoch")));
    EXPECT_TRUE(are_close(state_dict(together.model()), state_dict(alone.model()), 10 * tolerance));
  }
}

TEST(Ranks, TwoAtBatch6MatchOneAtBatch12) {
  if (!is_rank_of(2)) {
    return;
  }
  const TensorDict data = small_data(64);  // So the last step has 4 samples on rank 0, and none on rank 1.
  data["labels"].slice(0, 0, 64, 3).fill_(kIgnoreIndex);
  const std::shared_ptr<Stream> stream = make_stream([data](const StreamPass& /*pass*/) -> SampleReader {
    return [data, row = int64_t{-1}]() mutable {
      return ++row < 64 ? std::optional(Sample{{"inputs", data["inputs"][row]}, {"labels", data["labels"][row]}})
                        : std::nullopt;
    };
  });
  for (const JsonObject& changes : std::vector<JsonObject>{{},
                                                           {{"gradient_accumulation_steps", 4}},
                                                           {{"dataloader_drop_last", true}},
                                                           {{"ddp_bucket_cap_mb", 0}, {"dataloader_num_workers", 2}}}) {
    SCOPED_TRACE(changes.dump());
    TrainingArguments args = quiet_args({{"learning_rate", 0.01}, {"lr_scheduler_type", "constant"}});
    args.update(changes);
    expect_as_one_process({.args = args, .train_dataset = tensor_dataset(data)}, 6);
    expect_as_one_process({.args = args, .train_dataset = stream}, 6);
  }
}

TEST(Ranks, ThreeRunLbfgsAsOneProcessDoes) {
  if (is_rank_of(3)) {
    expect_as_one_process(
        {.args = quiet_args(
             {{"optim", R"({"name_": "lbfgs", "max_iter": 3})"}, {"learning_rate", 0.3}, {"num_train_epochs", 1}}),
         .train_dataset = tensor_dataset(small_data(28))},
        4, 1e-4);
  }
}

TEST(Ranks, AreWeightedByTheirItems) {
  if (!is_rank_of(2)) {
    return;
  }
  const auto model = std::make_shared<LineModel>();
  Trainer trainer({.model = model, .args = sgd_args(), .train_dataset = own_line_batches({{{4}}, {{0, 0, 0}}})});
  trainer.train();
  EXPECT_THAT(logged(trainer, "grad_norm"), ElementsAre(1));
  EXPECT_EQ(model->w(), -1);
}

TEST(Ranks, FinishTogetherOnUnevenInput) {
  if (!is_rank_of(2)) {
    return;
  }
  for (const auto& [first, second] : {std::pair(3, 2), {3, 0}, {0, 3}}) {
    const auto model = std::make_shared<LineModel>();
    Trainer trainer({.model = model,
                     .args = sgd_args(),
                     .train_dataset = per_rank(stream_of_ones(is_main_process() ? first : second))});
    EXPECT_EQ(trainer.train().global_step, 3);
    EXPECT_EQ(model->w(), -3);
  }
}

TEST(Ranks, AllSkipAStepThatIsBadOnOne) {
  if (!is_rank_of(2)) {
    return;
  }
  const TensorDict data = small_data(24);
  data["inputs"][13].fill_(NAN);
  for (const bool fp16 : {false, true}) {
    Trainer trainer(
        {.model = supervised(small_net(), "cross_entropy"),
         .args = sgd_args({{"per_device_train_batch_size", 4}, {"learning_rate", 0.1}, {"fp16", fp16}}),
         .train_dataset = tensor_dataset(data),
         .grad_scaler = fp16 ? std::make_shared<GradScaler>(GradScalerOptions{.init_scale = 64}) : nullptr});
    trainer.train();
    EXPECT_EQ(trainer.state().skipped_updates, 1);
    EXPECT_TRUE(is_same_on_all_ranks(state_dict(trainer.model())));
    EXPECT_THAT(logged(trainer, "grad_norm"), ::testing::Each(::testing::Lt(10)));
    for (const auto& [name, tensor] : state_dict(trainer.model())) {
      EXPECT_TRUE(tensor.isfinite().all().item<bool>()) << name;
    }
  }
}

TEST(Ranks, AHeadGetsItsGradientEverywhereOrNowhere) {
  if (!is_rank_of(2)) {
    return;
  }
  const auto heads = std::make_shared<torch::nn::Module>();
  const at::Tensor shared = heads->register_parameter("shared", at::ones({2, 2}));
  const at::Tensor once = heads->register_parameter("once", at::ones({2, 2}));
  const at::Tensor never = heads->register_parameter("never", at::ones({2, 2}));
  int step = 0;
  const auto forward = [&](const Batch& /*batch*/) {
    return step++ % 2 == get_rank() ? shared.sum() + once.sum() : shared.sum();
  };
  Trainer({.model = from_module(heads, forward),
           .args = sgd_args({{"weight_decay", 0.5}, {"ddp_bucket_cap_mb", 0}}),
           .train_dataset = line_dataset({1, 1, 1, 1, 1, 1})})
      .train();
  EXPECT_TRUE(are_close(shared, at::full({2, 2}, -1.625)));
  EXPECT_TRUE(are_close(once, at::full({2, 2}, -0.75)));
  EXPECT_TRUE(are_close(never, at::ones({2, 2})));
}

/// By its batch: differentiates twice, puts another gradient in place, or clips where no version counter sees it.
class TwiceTrainer : public Trainer {
 public:
  using Trainer::Trainer;

 protected:
  ModelOutput training_step(const Batch& batch) override {
    ModelOutput output = Trainer::training_step(batch);
    if (batch["x"].item<double>() == 2) {
      Trainer::training_step(batch);
    } else if (batch["x"].item<double>() == 3) {
      model().named_parameters()["w"].mutable_grad() = at::zeros({}, at::kDouble);
    } else if (batch["x"].item<double>() == 4) {
      torch::nn::utils::clip_grad_value_(model().named_parameters()["w"], 2);
    }
    return output;
  }
};

TEST(Ranks, AGradientThatChangesAfterItsBucketLeftIsSentAgain) {
  if (!is_rank_of(2)) {
    return;
  }
  for (const auto& [x, norm] : {std::pair(2.0, 2.5), {3.0, 0.5}, {4.0, 1.5}}) {
    TwiceTrainer trainer({.model = std::make_shared<LineModel>(),
                          .args = sgd_args(),
                          .train_dataset = line_dataset({1, 1, x, 1, 1, x, 1, 1})});
    trainer.train();
    EXPECT_THAT(logged(trainer, "grad_norm"), ElementsAre(1, norm, norm, 1)) << x;
  }
}

/// Updates its two layers in turn within the training step, and then clips the first, as a WGAN does.
class TakingTurnsTrainer : public Trainer {
 public:
  using Trainer::Trainer;

 protected:
  std::vector<NamedOptimizer> create_optimizer() override {
    const auto layers = unwrap_model(model()).children();
    return {{.name = "a", .optimizer = sgd({{.parameters = layers[0]->parameters()}}, {.learning_rate = 0.1})},
            {.name = "b", .optimizer = adam({{.parameters = layers[2]->parameters()}})}};
  }

  ModelOutput training_step(const Batch& batch) override {
    backward(compute_loss(batch), {.optimizer = "a"});
    apply_update("a");
    optimizer("a").parameters().front().data().clamp_(-0.3, 0.3);
    ModelOutput output = compute_loss(batch);
    backward(output, {.optimizer = "b"});
    return output;
  }
};

TEST(Ranks, UpdateTwoOptimizersFromTheTrainingStepEvenWhereOneRankHasNoBatch) {
  if (is_rank_of(2)) {
    expect_as_one_process<TakingTurnsTrainer>({.args = quiet_args(), .train_dataset = tensor_dataset(small_data(28))},
                                              6);
  }
}

TEST(Ranks, ShareOutALoaderThatShufflesWithTheGlobalGenerator) {
  if (!is_rank_of(2)) {
    return;
  }
  struct Shuffling : DataLoader {
    BatchReader open(int64_t /*epoch*/) override {
      return [order = at::randperm(9, at::kDouble), next = int64_t{0}]() mutable {
        return next < 9 ? std::optional(Batch{{"x", order.narrow(0, next++, 1)}}) : std::nullopt;
      };
    }
  };
  const auto line = std::make_shared<LineModel>();
  const at::Tensor seen = at::zeros({9});
  const auto forward = [&](const Batch& batch) {
    return seen[batch["x"].item<int64_t>()].add_(1), line->forward(batch);
  };
  Trainer trainer({.model = from_module(torch::nn::Linear(1, 1), forward),
                   .args = sgd_args({{"num_train_epochs", 3}}),
                   .train_dataset = std::make_shared<Shuffling>()});
  trainer.train();
  trainer.evaluate(trainer.config().train_dataset);
  EXPECT_TRUE(are_close(reduce_value(seen, ReduceOp::Sum), at::full({9}, 4.0)));
}

TEST(Ranks, DrawDifferentDropoutMasks) {
  if (!is_rank_of(2)) {
    return;
  }
  at::Tensor drawn;
  Trainer({.model = std::make_shared<LineModel>(),
           .args = sgd_args(),
           .train_dataset = line_dataset({1, 1}),
           .callbacks = {at_event("step_begin", [&](const CallbackContext&) { drawn = at::rand({4}); })}})
      .train();
  EXPECT_FALSE(is_same_on_all_ranks({{"drawn", drawn}}));
}

TrainerConfig ten_line_steps(const JsonObject& changes = {}) {
  return {.model = std::make_shared<LineModel>(),
          .args = sgd_args(changes),
          .train_dataset = line_dataset(std::vector<double>(20, 1))};
}

std::shared_ptr<EventSpy> on_rank_1_at_step_3(const char* event,
                                              const std::function<void(const CallbackContext&)>& action) {
  return at_event(event, [action](const CallbackContext& context) {
    if (get_rank() == 1 && context.state.global_step == 3) {
      action(context);
    }
  });
}

TEST(Ranks, AllStopWhereOneAsks) {
  if (!is_rank_of(2)) {
    return;
  }
  for (const char* event : {"step_end", "log"}) {
    Trainer trainer(ten_line_steps());
    trainer.add_callback(
        on_rank_1_at_step_3(event, [](const auto& context) { context.control.should_training_stop = true; }));
    EXPECT_EQ(trainer.train().global_step, 3) << event;
  }
  Trainer trainer(ten_line_steps({{"output_dir", "out"}}));
  trainer.add_callback(on_rank_1_at_step_3("step_end", [](const auto& context) { context.trainer.request_stop(); }));
  EXPECT_TRUE(trainer.train().interrupted);
  EXPECT_THAT(checkpoints_in("out"), ElementsAre(3));
}

TEST(Ranks, FailWhereOneDies) {
  if (!is_rank_of(2, {.lost_rank = 1})) {
    return;
  }
  Trainer trainer(ten_line_steps());
  trainer.add_callback(on_rank_1_at_step_3("step_begin", [](const auto&) { std::_Exit(1); }));
  EXPECT_TRUE(fails<RankError>([&] { trainer.train(); }, {"rank 0 lost another rank"}));
  EXPECT_EQ(trainer.state().global_step, 3);
}

TEST(Ranks, FailAtTheDeadlineWhereOneHangs) {
  if (!is_rank_of(2, {.lost_rank = 1})) {
    return;
  }
  barrier();
  Trainer trainer(ten_line_steps({{"ddp_timeout", 3}}));
  trainer.add_callback(
      on_rank_1_at_step_3("step_begin", [](const auto&) { std::this_thread::sleep_for(std::chrono::hours(1)); }));
  EXPECT_TRUE(fails<RankError>([&] { trainer.train(); }, {"ddp_timeout"}));
}

TEST(Ranks, NameAModelDataOrACallThatDiffers) {
  if (!is_rank_of(2)) {
    return;
  }
  EXPECT_TRUE(fails<DataError>([] { Trainer(ten_line_steps({{"seed", get_rank()}})).train(); },
                               {"seed is 0 on rank 0, but 1"}));
  const DataSource own_shard = line_dataset(std::vector<double>(static_cast<size_t>(3 + get_rank())));
  EXPECT_TRUE(fails<DataError>([&] { Trainer(ten_line_steps()).evaluate(own_shard); }, {"samples is 3", "per_rank"}));
  TrainerConfig config = ten_line_steps();
  config.model = from_module(torch::nn::Linear(1, 1 + get_rank()));
  EXPECT_TRUE(
      fails<ModelError>([&] { Trainer(config).train(); }, {"rank 0 has 'weight' as float32[1, 1]", "float32[2, 1]"}));
  EXPECT_TRUE(fails<RankError>([] { is_main_process() ? barrier() : void(reduce_value(1)); },
                               {"out of step", "barrier", "reduce_value"}));
}

TEST(Ranks, ReduceValues) {
  if (!is_rank_of(3)) {
    return;
  }
  EXPECT_EQ(get_world_size(), 3);
  EXPECT_EQ(is_main_process(), get_rank() == 0);
  EXPECT_EQ(reduce_value(static_cast<double>(get_rank())), 1);
  EXPECT_EQ(reduce_value(2, ReduceOp::Sum), 6);
  EXPECT_THAT(to_vector(at::cat(gather_value(at::arange(get_rank())))), ElementsAre(0, 0, 1));
  EXPECT_TRUE(are_close(reduce_value(at::arange(1000) * get_rank(), ReduceOp::Sum), at::arange(1000) * 3));
  EXPECT_EQ(reduce_value(at::full({}, 60000, at::kHalf)).item<double>(), 60000);
  EXPECT_TRUE(fails<ArgumentError>([] { reduce_value(at::zeros({get_rank()})); }, {"float32[0]"}));
}

}  // namespace
}  // namespace stoker::test
