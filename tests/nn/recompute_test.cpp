#include "support/models.h"

namespace stoker::test {
namespace {

using Runner = std::function<at::Tensor(const Block&, const at::Tensor&)>;

/// Runs `graph` with plain and with recomputed blocks, and compares the gradients of `leaves`, bit for bit.
void expect_same_gradients(const std::vector<at::Tensor>& leaves,
                           const std::function<at::Tensor(const Runner&)>& graph) {
  const auto gradients = [&](const Runner& run) {
    set_seed(5);
    const at::Tensor loss = graph(run).to(at::kFloat).square().sum();
    std::vector<at::Tensor> found = torch::autograd::grad({loss}, leaves);
    found.push_back(at::rand({3}));  // The random stream must go on from the same place.
    return found;
  };
  const std::vector<at::Tensor> plain = gradients([](const Block& block, const at::Tensor& x) { return block(x); });
  const std::vector<at::Tensor> again =
      gradients([](const Block& block, const at::Tensor& x) { return recompute(block, x); });
  for (size_t i = 0; i < plain.size(); ++i) {
    EXPECT_TRUE(are_close(again[i], plain[i])) << i;
  }
}

TEST(Recompute, GivesTheSameGradientsUnderDropoutAndAutocast) {
  const torch::nn::Sequential layers(torch::nn::Linear(8, 8), torch::nn::Dropout(0.5), torch::nn::GELU(),
                                     torch::nn::Linear(8, 8));
  const Block block = [layers](const at::Tensor& x) { return layers.ptr()->forward(x); };
  const at::Tensor input = at::randn({4, 8});  // It needs no gradient, as under frozen embeddings.
  for (const std::optional<at::ScalarType> dtype : {std::optional<at::ScalarType>(), {at::kBFloat16}, {at::kHalf}}) {
    expect_same_gradients(layers->parameters(), [&](const Runner& run) {
      const AutocastScope autocast(at::kCPU, dtype);
      return run(block, at::dropout(run(block, input), 0.1, true));
    });
  }
}

TEST(Recompute, ReachesCapturedTensorsAndNestedBlocks) {
  const at::Tensor a = at::randn({5}).requires_grad_();
  const at::Tensor b = at::randn({5}).requires_grad_();
  expect_same_gradients({a, b}, [&](const Runner& run) {
    const at::Tensor x = a.sin();
    const at::Tensor made_from_input = x.exp();
    const Block inner = [b](const at::Tensor& y) { return at::dropout(y * b, 0.3, true); };
    return run([=](const at::Tensor& y) { return run(inner, y) * made_from_input; }, x);
  });
}

TEST(Recompute, KeepsNothingThatTheBlockComputed) {
  const at::Tensor weight = at::ones({100}).requires_grad_();
  auto inside = weight.storage().getWeakStorageImpl();
  int calls = 0;
  const Block block = [&](const at::Tensor& x) {
    ++calls;
    const at::Tensor hidden = x * weight;
    inside = hidden.storage().getWeakStorageImpl();
    return hidden.sin().sum();
  };
  const at::Tensor plain = block(at::ones({100}));
  EXPECT_FALSE(inside.expired());
  const at::Tensor output = recompute(block, at::ones({100}));
  EXPECT_TRUE(inside.expired());
  output.backward({}, /*retain_graph=*/true);
  output.backward();
  EXPECT_EQ(calls, 4);
  EXPECT_NEAR(weight.grad()[0].item<double>(), 2 * std::cos(1), 1e-6);
}

TEST(Recompute, PassesOnOutputsThatAreNotItsOwnOrHaveNoGradient) {
  const at::Tensor x = at::full({2}, 3.0).requires_grad_();
  const MultiBlock block = [](const std::vector<at::Tensor>& in) {
    return std::vector{in[0], in[0].argmax(), in[0].square(), at::Tensor(), in[0].exp()};
  };
  const std::vector<at::Tensor> outputs = recompute(block, {x, at::Tensor()});
  EXPECT_TRUE(outputs[0].is_same(x));
  EXPECT_FALSE(outputs[1].requires_grad());
  (outputs[0] + outputs[2]).sum().backward();
  EXPECT_TRUE(are_close(x.grad(), at::full({2}, 7.0)));
}

TEST(Recompute, RefusesWhatItCannotRepeat) {
  const at::Tensor x = at::ones({2}).requires_grad_();
  EXPECT_TRUE(
      fails<ModelError>([&] { recompute([](const at::Tensor& y) { return y.relu_(); }, x * 1); }, {"in place"}));
  const at::Tensor squared = recompute([](const at::Tensor& y) { return y.square(); }, x).sum();
  EXPECT_TRUE(fails<ModelError>([&] { squared.backward({}, true, /*create_graph=*/true); }, {"twice"}));
  at::Tensor other = x;
  const at::Tensor changing = recompute([&](const at::Tensor& y) { return y * other; }, x).sum();
  other = at::ones({2}).requires_grad_();
  EXPECT_TRUE(fails<ModelError>([&] { changing.backward(); }, {"other trainable tensors"}));
}

TEST(GradientCheckpointing, ChangesNeitherWeightsNorBatchStatistics) {
  int calls = 0;
  const auto train = [&](bool checkpoints) {
    const auto forward = [&](const torch::nn::Sequential& net, const Batch& batch) {
      const Block block = [&calls, net](const at::Tensor& x) { return ++calls, net.ptr()->forward(x); };
      return cross_entropy(recompute_if_enabled(block, batch["inputs"]), batch["labels"]);
    };
    Trainer trainer({.model = from_module(small_net(), forward),
                     .args = quiet_args({{"gradient_checkpointing", checkpoints}, {"max_steps", 4}}),
                     .train_dataset = tensor_dataset(small_data(32))});
    trainer.train();
    return copy_state_dict(trainer.model());
  };
  const TensorDict plain = train(false);
  EXPECT_EQ(std::exchange(calls, 0), 4);
  EXPECT_TRUE(are_close(train(true), plain));
  EXPECT_EQ(calls, 8);
}

TEST(GradientCheckpointing, SaysWhereTheModelDoesNotUseIt) {
  const LogCapture log;
  Trainer({.model = supervised(small_net(), "cross_entropy"),
           .args = quiet_args({{"gradient_checkpointing", true}, {"log_level", "warning"}}),
           .train_dataset = tensor_dataset(small_data(16)),
           .logger = log.logger()})
      .train();
  EXPECT_EQ(log.count("saves nothing"), 1);
}

}  // namespace
}  // namespace stoker::test
