#include <torch/csrc/jit/api/module.h>

#include "support/models.h"

namespace stoker::test {
namespace {

namespace nn = torch::nn;

TEST(ModuleAdapters, TakeEveryKindOfForward) {
  struct TakesBatch : nn::Module {
    static ModelOutput forward(const Batch& batch) { return {.loss = batch["inputs"].sum()}; }
  };
  const Batch batch{{"inputs", at::ones({3, 2})}, {"labels", at::zeros({3, 2})}};
  nn::Identity identity;
  EXPECT_EQ(supervised(identity, "mse")->forward(batch).loss.item<double>(), 1);
  EXPECT_EQ(from_module(std::make_shared<TakesBatch>())->forward(batch).loss.item<double>(), 6);
  EXPECT_TRUE(are_close(from_module(identity)->forward(batch).predictions, batch["inputs"]));
  const auto with_module = from_module(identity, [](auto& net, const Batch& b) { return net(b["inputs"]).mean(); });
  EXPECT_EQ(with_module->forward(batch).loss.item<double>(), 1);
  const auto with_count = from_module(identity, [](const Batch& b) { return LossValue(b["inputs"].sum(), 7); });
  EXPECT_EQ(with_count->forward(batch).num_items.value_or(0), 7);
  const auto with_lambda_loss = supervised(identity, [](const auto& x, const auto& y) { return (x - y).sum(); });
  EXPECT_EQ(with_lambda_loss->forward(batch).loss.item<double>(), 6);
  EXPECT_EQ(&unwrap_model(*with_module), identity.get());

  EXPECT_TRUE(fails<ModelError>([&] { from_module(std::make_shared<nn::Module>())->forward(batch); }, {"no forward"}));
  EXPECT_TRUE(fails<ArgumentError>([] { supervised(nn::Linear(nullptr), "mse"); }, {"null"}));
}

struct RmsNormImpl : nn::Module {
  at::Tensor gain = register_parameter("gain", at::ones({2}));
};

TEST(ModuleAdapters, BiasesAndNormWeightsGetNoDecayAndFrozenParametersNoOptimizer) {
  const auto net = std::make_shared<nn::Module>();
  net->register_parameter("scale", at::ones({2}));
  net->register_module("a", nn::LayerNorm(nn::LayerNormOptions({2, 2})));
  net->register_module("b", nn::BatchNorm2d(2));
  net->register_module("c", std::make_shared<RmsNormImpl>());
  net->register_module("normal_head", nn::Linear(2, 2));
  net->register_module("rnn", nn::GRU(2, 2));
  net->register_module("frozen", nn::Linear(2, 2))->weight.requires_grad_(false);
  const auto model = from_module(net);
  const std::vector<ParameterGroup> groups = parameter_groups(*model);
  const auto names_in = [&](const ParameterGroup& group) {
    std::vector<std::string> names;
    for (const auto& [name, tensor] : model->named_parameters()) {
      if (std::ranges::count(group.parameters, tensor.unsafeGetTensorImpl(), &at::Tensor::unsafeGetTensorImpl) > 0) {
        names.push_back(name);
      }
    }
    return names;
  };
  EXPECT_THAT(names_in(groups[0]), ElementsAre("scale", "normal_head.weight", "rnn.weight_ih_l0", "rnn.weight_hh_l0"));
  EXPECT_THAT(names_in(groups[1]), ElementsAre("a.weight", "a.bias", "b.weight", "b.bias", "c.gain", "normal_head.bias",
                                               "rnn.bias_ih_l0", "rnn.bias_hh_l0", "frozen.bias"));
  EXPECT_EQ(groups[1].weight_decay, 0.0);
}

enum class Tie : uint8_t { ByAssignment, BySetData, ByRegistration };

struct TiedNet : nn::Module {
  explicit TiedNet(Tie tie) {
    nn::init::constant_(embedding->weight, 2);
    if (tie == Tie::ByRegistration) {
      head_weight = register_parameter("head_weight", embedding->weight);
      return;
    }
    nn::Linear head = register_module("head", nn::Linear(nn::LinearOptions(1, 1).bias(false)));
    if (tie == Tie::ByAssignment) {
      head->weight = embedding->weight;
    } else {
      head->weight.set_data(embedding->weight);
    }
    head_weight = head->weight;
  }
  /// The loss is the weight squared.
  at::Tensor forward(const Batch& batch) { return at::linear(embedding(batch["ids"]), head_weight).mean(); }
  bool is_tied() const { return head_weight.const_data_ptr() == embedding->weight.const_data_ptr(); }

  nn::Embedding embedding = register_module("embedding", nn::Embedding(1, 1));
  at::Tensor head_weight;
};

class TiedWeights : public ::testing::TestWithParam<Tie> {};

TEST_P(TiedWeights, AreUpdatedOncePerStep) {
  for (const bool uses_torch_optimizer : {false, true}) {
    const auto net = std::make_shared<TiedNet>(GetParam());
    const auto plain =
        std::make_shared<torch::optim::SGD>(net->parameters(), torch::optim::SGDOptions(0.1).weight_decay(0.5));
    Trainer trainer({.model = from_module(net),
                     .args = sgd_args({{"learning_rate", 0.1}, {"weight_decay", 0.5}}),
                     .train_dataset = tensor_dataset({{"ids", at::zeros({1}, at::kLong)}}),
                     .optimizer = uses_torch_optimizer ? torch_optimizer(plain) : nullptr});
    trainer.train();
    EXPECT_NEAR(net->head_weight.item<double>(), 2 - (0.1 * (4 + (0.5 * 2))), 1e-6);
    EXPECT_THAT(logged(trainer, "grad_norm"), ElementsAre(4));
  }
}

TEST_P(TiedWeights, AreSavedOnceAndStayTiedAfterALoadOrAMove) {
  const auto net = std::make_shared<TiedNet>(GetParam());
  const auto model = from_module(net);
  const TempFolder folder;
  save_weights(*model, folder / "weights");
  EXPECT_EQ(load_safetensors(folder / "weights").tensors.size(), 1U);

  nn::init::zeros_(net->embedding->weight);
  load_weights(*model, folder / "weights");
  EXPECT_TRUE(net->is_tied());
  EXPECT_EQ(net->head_weight.item<double>(), 2);

  model->to({.device = at::kCPU, .dtype = at::kDouble});
  EXPECT_TRUE(net->is_tied());
  EXPECT_EQ(net->head_weight.scalar_type(), at::kDouble);

  const std::vector<std::string> names = model->named_parameters().names();
  load_state_dict(*model, {{names[1], at::full({1, 1}, 5)}});
  EXPECT_EQ(net->embedding->weight.item<double>(), 5);
  EXPECT_TRUE(fails<ModelError>(
      [&] { load_state_dict(*model, {{names[0], at::ones({1, 1})}, {names[1], at::zeros({1, 1})}}); }, {"tied"}));
}

INSTANTIATE_TEST_SUITE_P(EveryWayToTie, TiedWeights,
                         ::testing::Values(Tie::ByAssignment, Tie::BySetData, Tie::ByRegistration),
                         [](const auto& info) { return std::to_string(info.index); });

TEST(ModuleAdapters, AMoveLeavesIntegerBuffersAlone) {
  const auto net = std::make_shared<nn::Module>();
  const at::Tensor count = net->register_buffer("count", at::tensor(int64_t{257}));
  const at::Tensor mean = net->register_buffer("mean", at::ones({1}));
  from_module(net)->to({.dtype = at::kBFloat16});
  EXPECT_EQ(count.scalar_type(), at::kLong);
  EXPECT_EQ(count.item<int64_t>(), 257);
  EXPECT_EQ(mean.scalar_type(), at::kBFloat16);
}

torch::jit::Module script(const std::string& forward) {
  torch::jit::Module module("Line");
  module.register_attribute("training", c10::BoolType::get(), true);
  module.register_parameter("weight", at::zeros({1}).requires_grad_(), /*is_buffer=*/false);
  module.register_parameter("bias", at::zeros({1}).requires_grad_(), /*is_buffer=*/false);
  module.define(forward);
  return module;
}

TEST(ScriptAdapters, TrainAModuleWithOrWithoutItsOwnLoss) {
  const at::Tensor x = at::linspace(-1, 1, 8);
  const auto data = tensor_dataset({{"inputs", x}, {"labels", (3 * x) + 1}});
  const std::vector<std::shared_ptr<Model>> models = {
      supervised(script("def forward(self, x):\n  return self.weight * x + self.bias\n"), "mse"),
      from_script(script("def forward(self, labels, inputs, power: int = 2):\n"
                         "  y = self.weight * inputs + self.bias\n"
                         "  return (y - labels).pow(power).mean(), y\n")),
      from_script(script("def forward(self, inputs, labels):\n"
                         "  y = self.weight * inputs + self.bias\n"
                         "  return {'logits': y, 'loss': (y - labels).pow(2).mean(), 'error': y - labels}\n"))};
  for (const auto& model : models) {
    Trainer trainer(
        {.model = model, .args = sgd_args({{"max_steps", 200}, {"learning_rate", 0.1}}), .train_dataset = data});
    trainer.train();
    EXPECT_TRUE(are_close(state_dict(*model), {{"weight", at::full({1}, 3)}, {"bias", at::ones({1})}}, 1e-3));
    EXPECT_TRUE(are_close(trainer.predict(data).predictions, (3 * x) + 1, 1e-2));
    EXPECT_THAT(model->no_decay_parameters(), ElementsAre("bias"));
    EXPECT_TRUE(model->is_training());
  }
}

TEST(ScriptAdapters, FollowTheModeAndNameWhatIsMissing) {
  const auto model = from_script(script("def forward(self, mask):\n  return mask * int(self.training)\n"));
  model->set_training(false);
  EXPECT_EQ(model->forward({{"mask", at::ones({1})}}).predictions.item<double>(), 0);
  EXPECT_TRUE(fails<ModelError>([&] { model->forward({{"x", at::ones({1})}}); }, {"'mask'", "x: float32[1]"}));
}

}  // namespace
}  // namespace stoker::test
