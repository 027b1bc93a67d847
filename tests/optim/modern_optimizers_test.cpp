// tests/interop/test_optimizers.py compares these optimizers with their reference implementations.

#include "support/modern_optimizers.h"

#include "kernels/orthogonalize.h"
#include "optim/fused_optimizer.h"

namespace stoker::test {
namespace {

class EachOptimizer : public ::testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(Modern, EachOptimizer, ::testing::ValuesIn(modern_optimizers()),
                         [](const auto& each) { return each.param; });

TEST_P(EachOptimizer, LearnsAndResumesExactlyWithOrWithoutEvaluations) {
  const TempFolder folder;
  Trainer whole(wide_config(GetParam(), {{"logging_steps", 6}}));
  whole.train();
  EXPECT_LT(logged(whole, "loss").back(), 0.9 * logged(whole, "loss").front());
  for (const int64_t step : {1, 7}) {
    const JsonObject changes = {{"output_dir", folder / std::to_string(step)},
                                {"resume_from_checkpoint", "auto"},
                                {"eval_strategy", "steps"},
                                {"eval_steps", 2}};
    Trainer first(wide_config(GetParam(), changes));
    first.add_callback(interrupt_at(step));
    ASSERT_TRUE(first.train().interrupted);
    Trainer second(wide_config(GetParam(), changes));
    second.train();
    EXPECT_TRUE(are_close(state_dict(second.model()), state_dict(whole.model()))) << step;
  }
}

TEST_P(EachOptimizer, AFailedStepIsSavedAsIfItHadNotBegun) {
  const TempFolder folder;
  Trainer whole(wide_config(GetParam()));
  whole.train();
  const JsonObject changes = {
      {"output_dir", folder.path()}, {"resume_from_checkpoint", "auto"}, {"save_strategy", "steps"}};
  TrainerConfig config = wide_config(GetParam(), changes);
  config.model = from_module(
      unwrap_model(*config.model).shared_from_this(), [inner = config.model, calls = 0](const Batch& batch) mutable {
        return ++calls == 5 ? throw std::runtime_error("the sensor broke") : inner->forward(batch);
      });
  EXPECT_THROW(Trainer(config).train(), std::runtime_error);
  EXPECT_THAT(checkpoints_in(folder.path()), ElementsAre(4));
  Trainer second(wide_config(GetParam(), changes));
  second.train();
  EXPECT_TRUE(are_close(state_dict(second.model()), state_dict(whole.model())));
}

TEST_P(EachOptimizer, TheResultDoesNotDependOnTheLayout) {
  set_seed(0);
  const at::Tensor plain = at::randn({24, 20, 3, 3}).requires_grad_();
  const at::Tensor other = plain.detach().contiguous(at::MemoryFormat::ChannelsLast).requires_grad_();
  const auto optimizer =
      get_optimizer(GetParam(), {{.parameters = {plain, other}}}, {.learning_rate = 0.01, .weight_decay = 0.1});
  optimizer->set_training(true);
  for (int step = 0; step < 3; ++step) {
    plain.mutable_grad() = at::randn_like(plain);
    other.mutable_grad() = plain.grad().clone();
    optimizer->step();
  }
  EXPECT_TRUE(are_close(other, plain, 1e-6));
}

TEST(FusedOrthogonalize, MatchesTheIterationInFloat64ForAnyShape) {
  set_seed(0);
  for (const int64_t steps : {5, 8}) {
    std::vector<at::Tensor> matrices;
    for (const auto& [rows, columns] : {std::pair(2, 2), {7, 50}, {50, 7}, {65, 65}, {400, 70}, {390, 700}}) {
      matrices.push_back(at::randn({rows, columns}));
    }
    matrices.push_back(at::randn({40, 2}).mm(at::randn({2, 100})));
    matrices.push_back(at::zeros({5, 9}));
    std::vector<at::Tensor> alone(matrices.size());
    std::vector<at::Tensor> exact(matrices.size());
    for (size_t i = 0; i < matrices.size(); ++i) {
      alone[i] = matrices[i].clone();
      exact[i] = matrices[i].to(at::kDouble);
      fused::orthogonalize({alone[i]}, {.steps = steps});
    }
    fused::orthogonalize(exact, {.steps = steps});
    fused::orthogonalize(matrices, {.steps = steps});
    for (size_t i = 0; i < matrices.size(); ++i) {
      EXPECT_TRUE(are_close(matrices[i], exact[i], 2e-3)) << i;
      EXPECT_TRUE(are_close(matrices[i], alone[i])) << i;
    }
  }
}

std::vector<std::string> names_for_muon(const Model& model, const JsonObject& options = {}) {
  const auto optimizer = get_optimizer({"muon", options}, parameter_groups(model), {.model = &model});
  const std::vector<at::Tensor> chosen = dynamic_cast<FusedOptimizer&>(*optimizer).parameters_with("momentum");
  std::vector<std::string> names;
  for (const auto& named : model.named_parameters()) {
    if (std::ranges::any_of(chosen, [&](const at::Tensor& each) { return each.is_same(named.second); })) {
      names.push_back(named.first);
    }
  }
  return names;
}

TEST(Muon, LeavesEmbeddingsHeadsAndVectorsToAdamW) {
  namespace nn = torch::nn;
  const auto model =
      from_module(nn::Sequential(nn::Embedding(9, 4), nn::Conv1d(4, 4, 3), nn::LayerNorm(nn::LayerNormOptions({4, 2})),
                                 nn::Linear(2, 5), nn::Linear(5, 3)));
  EXPECT_THAT(names_for_muon(*model), ElementsAre("1.weight", "3.weight"));
  using Names = std::vector<std::string>;
  EXPECT_THAT(names_for_muon(*model, {{"adamw_parameters", Names{"1"}}, {"muon_parameters", Names{"4"}}}),
              ElementsAre("3.weight", "4.weight"));
  EXPECT_TRUE(fails<ArgumentError>([&] { names_for_muon(*model, {{"adamw_parameters", Names{"head"}}}); }, {"'head'"}));
}

TEST(Muon, TakesTheLastBlockOfAModelWhoseHeadIsTied) {
  struct Tied : Model {
    ModelOutput forward(const Batch& /*batch*/) override { return {}; }
    TensorDict named_parameters() const override { return weights; }
    TensorDict weights = {{"wte.weight", at::ones({9, 4}).requires_grad_()},
                          {"h.0.mlp.weight", at::ones({4, 4}).requires_grad_()}};
  };
  EXPECT_THAT(names_for_muon(Tied()), ElementsAre("h.0.mlp.weight"));
}

TEST(ScheduleFree, RefusesAStepAtTheAverageAndWarnsOfADecay) {
  const at::Tensor w = at::ones({2}).requires_grad_();
  w.sum().backward();
  EXPECT_TRUE(fails<ArgumentError>([&] { get_optimizer("schedule_free_adamw", {{.parameters = {w}}})->step(); },
                                   {"set_training(true)"}));
  const LogCapture log;
  TrainerConfig config =
      wide_config("schedule_free_adamw", {{"lr_scheduler_type", "cosine"}, {"max_steps", 1}, {"log_level", "warning"}});
  config.logger = log.logger();
  Trainer(config).train();
  EXPECT_EQ(log.count("constant_with_warmup"), 1);
}

TEST(ScheduleFree, GoesOnFromWeightsThatWereEdited) {
  const at::Tensor w = at::ones({2}).requires_grad_();
  const auto optimizer = get_optimizer("schedule_free_adamw", {{.parameters = {w}}});
  for (int step = 0; step < 5; ++step) {
    optimizer->set_training(true);
    w.mutable_grad() = at::zeros({2});
    optimizer->step();
    optimizer->set_training(false);
    if (step == 0) {
      w.detach().fill_(7);
    }
  }
  EXPECT_TRUE(are_close(w, at::full({2}, 7.0)));
}

/// The gradients' sizes are 1, 0.1, 0.01 and 0.001 in turn, and shrink over time.
at::Tensor walk_with(const std::string& name, at::ScalarType dtype) {
  set_seed(0);
  const at::Tensor sizes = at::pow(10.0, -at::arange(5000, at::kFloat).remainder(4));
  const at::Tensor w = at::zeros({5000}, dtype).requires_grad_();
  const auto optimizer = get_optimizer(name, {{.parameters = {w}}}, {.adam_beta2 = 0.998});
  for (int step = 0; step < 1000; ++step) {
    w.mutable_grad() = (sizes * (0.5 + at::randn({5000})) / (1 + (step / 100.0))).to(dtype);
    optimizer->step();
  }
  return w.detach();
}

TEST(Optimizers, EightBitStateFollowsAdamWInTheKernelAndInThePlainForm) {
  const at::Tensor exact = walk_with("adamw", at::kFloat);
  for (const at::ScalarType dtype : {at::kFloat, at::kDouble}) {
    const at::Tensor ratios = (walk_with("adamw_8bit", dtype) / exact).view({-1, 4});
    EXPECT_TRUE(are_close(ratios.mean(0), at::ones({4}, ratios.options()), 0.05));
    // Smaller moments have fewer codes, and so more noise.
    const at::Tensor noise = ratios.std(0, /*unbiased=*/true);
    EXPECT_TRUE(noise.lt(at::tensor({0.03, 0.06, 0.15, 0.3})).all().item<bool>()) << noise;
  }
}

TEST(Optimizers, EightBitStateAndAdafactorsAreSmall) {
  const auto bytes_of_state = [](const std::string& name) {
    Trainer trainer(wide_config(name, {{"max_steps", 1}}));
    trainer.train();
    return state_bytes(trainer.optimizer());
  };
  EXPECT_LT(bytes_of_state("adamw_8bit"), 0.32 * bytes_of_state("adamw"));
  EXPECT_LT(bytes_of_state("adafactor"), 0.03 * bytes_of_state("adamw"));
}

}  // namespace
}  // namespace stoker::test
