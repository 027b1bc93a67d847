#include "kernels/substitution.h"

#include <set>
#include <thread>

#include <ATen/Version.h>

#include <stoker/nn/recompute.h>

#include "kernels/cpu/dispatch.h"
#include "nn/plain_form.h"
#include "runtime/scopes.h"
#include "support/models.h"
#include "support/tensor_memory.h"

namespace stoker::test {
namespace {

class Substitution : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!has_cpu_kernels()) {
      GTEST_SKIP() << "this processor has no kernels";
    }
    torch::manual_seed(0);
  }
};

bool ran_on_kernels(const at::Tensor& result) {
  return result.grad_fn()->name().find("::Fused") != std::string::npos;
}

at::Tensor substituted(const FusedFunction& function, const TensorList& inputs) {
  const fused::SubstitutionScope scope(true);
  return function(inputs);
}

/// Checks that the kernels take the call, and match LibTorch's layout, values, and first and second derivatives.
::testing::AssertionResult is_replaced_faithfully(const FusedFunction& function, const TensorList& inputs,
                                                  int highest_order = 2) {
  TensorList leaves;
  std::ranges::transform(inputs, std::back_inserter(leaves), [](auto& each) { return each.detach().requires_grad_(); });
  const at::Tensor result = substituted(function, leaves);
  if (!reached_kernels(result)) {
    return ::testing::AssertionFailure() << "LibTorch ran it";
  }
  if (const at::Tensor stock = function(leaves); result.strides() != stock.strides()) {
    return ::testing::AssertionFailure() << "the strides are " << result.strides() << ", not " << stock.strides();
  }
  for (int order = 1; order <= highest_order; ++order) {
    if (auto agreement = agrees_with(std::bind_front(substituted, function), function, inputs, order); !agreement) {
      return agreement << " at order " << order;
    }
  }
  return ::testing::AssertionSuccess();
}

TEST_F(Substitution, GivesWhatLibTorchGivesForLayersAndTheLoss) {
  const at::Tensor input = torch::randn({3, 17, 37});
  const at::Tensor weight = torch::randn({29, 37}) / 6;
  const auto linear = [](const TensorList& x) { return torch::linear(x[0], x[1], x.size() > 2 ? x[2] : at::Tensor()); };
  EXPECT_TRUE(is_replaced_faithfully(linear, {input, weight, torch::randn({29})}));
  EXPECT_TRUE(is_replaced_faithfully(linear, {input.transpose(0, 1), weight.t().contiguous().t()}));
  const auto of_module = [](const TensorList& x) { return torch::nn::functional::linear(x[0], x[1], x[2]); };
  EXPECT_TRUE(is_replaced_faithfully(of_module, {input.flatten(0, 1), weight, torch::randn({29})}));
  const auto product = [](const TensorList& x) { return x[0].matmul(x[1]); };
  EXPECT_TRUE(is_replaced_faithfully(product, {input.transpose(0, 1), weight.t()}));
  EXPECT_TRUE(
      is_replaced_faithfully(product, {torch::randn({4, 200}), torch::randn({200, 400}).slice(1, 0, 400, 2) / 9}));
  EXPECT_TRUE(is_replaced_faithfully([](const TensorList& x) { return torch::gelu(x[0]); }, {input}));
  EXPECT_TRUE(is_replaced_faithfully([](const TensorList& x) { return torch::gelu(x[0], "tanh"); }, {input}));
  EXPECT_TRUE(is_replaced_faithfully([](const TensorList& x) { return torch::silu(x[0]); }, {input}));
  EXPECT_TRUE(
      is_replaced_faithfully([](const TensorList& x) { return torch::layer_norm(x[0], {259}, x[1], x[2]); },
                             {torch::randn({3, 5, 259}).transpose(0, 1), torch::randn({259}), torch::randn({259})}));
  const at::Tensor labels = torch::randint(37, {51}, at::kLong).index_fill(0, torch::tensor({4, 9}), -100);
  EXPECT_TRUE(is_replaced_faithfully(
      [&](const TensorList& x) { return torch::cross_entropy_loss(x[0], labels, {}, at::Reduction::Mean, -100, 0.1); },
      {input.flatten(0, 1)}));
}

TEST_F(Substitution, GivesWhatLibTorchGivesForAttention) {
  const int64_t rows = at::get_num_threads() + 1;
  const auto heads = [&](int64_t tokens) { return torch::randn({rows, tokens, 3, 11}).transpose(1, 2); };
  const auto attend = [](const std::optional<at::Tensor>& mask, bool is_causal, std::optional<double> scale = {}) {
    return [=](const TensorList& x) {
      return torch::scaled_dot_product_attention(x[0], x[1], x[2], x.size() > 3 ? x[3] : mask, 0, is_causal, scale);
    };
  };
  const TensorList cross = {heads(19), heads(23), heads(23)};
  // LibTorch's flash kernel has no second derivative to compare with.
  EXPECT_TRUE(is_replaced_faithfully(attend({}, false, 0.7), cross, 1));
  EXPECT_TRUE(is_replaced_faithfully(attend({}, true), cross, 1));
  EXPECT_TRUE(is_replaced_faithfully(attend({}, true), {heads(23).contiguous(), heads(19), heads(19)}, 1));
  const at::Tensor visible = torch::rand({rows, 1, 1, 23}) > 0.3;
  visible[0].zero_();  // A row that sees nothing gives zeros.
  EXPECT_TRUE(is_replaced_faithfully(attend(visible, false), cross, 1));
  EXPECT_TRUE(is_replaced_faithfully(attend(torch::rand({19, 23}) > 0.3, false), cross, 1));
  EXPECT_TRUE(is_replaced_faithfully(attend({}, false), {cross[0], cross[1], cross[2], torch::randn({1, 3, 19, 23})}));
}

TEST_F(Substitution, DropsAtTheGivenRateAndDifferentiatesTheSameMask) {
  const fused::SubstitutionScope scope(true);
  const at::Tensor ones = torch::ones({200, 500}).requires_grad_();
  const at::Tensor dropped = torch::dropout(ones, 0.25, true);
  EXPECT_TRUE(ran_on_kernels(dropped));
  EXPECT_NEAR(dropped.eq(0).to(at::kDouble).mean().item<double>(), 0.25, 0.01);
  EXPECT_NEAR(dropped.max().item<double>(), 4.0 / 3, 1e-4);
  EXPECT_TRUE(are_close(torch::autograd::grad({dropped.sum()}, {ones})[0], dropped));
  EXPECT_TRUE(torch::dropout(ones, 0.25, false).is_same(ones));

  const at::Tensor heads = torch::randn({2, 2, 29, 9}).requires_grad_();
  const at::Tensor mixed = torch::scaled_dot_product_attention(heads, heads, heads, {}, 0.4);
  EXPECT_TRUE(ran_on_kernels(mixed));
  const auto gradient = [&](bool keeps_graph) {  // Keeping the graph takes the backward pass through the plain form.
    return torch::autograd::grad({mixed.square().sum()}, {heads}, {}, true, keeps_graph)[0];
  };
  EXPECT_TRUE(are_close(gradient(true), gradient(false), 1e-4));
}

TEST_F(Substitution, LeavesErrorsOtherTypesAndOtherThreadsToLibTorch) {
  const at::Tensor input = torch::randn({64, 64}).requires_grad_();
  const fused::SubstitutionScope scope(true);
  EXPECT_TRUE(ran_on_kernels(torch::linear(input, input)));
  EXPECT_TRUE(fails<c10::Error>([&] { torch::linear(input, torch::ones({64, 63})); }, {"cannot be multiplied"}));
  EXPECT_TRUE(fails<c10::Error>([&] { torch::cross_entropy_loss(input, torch::full({64}, 64, at::kLong)); },
                                {"out of bounds"}));
  EXPECT_TRUE(fails<c10::Error>([&] { torch::dropout(input, 2, true); }, {"between 0 and 1"}));
  EXPECT_FALSE(ran_on_kernels(torch::linear(input.to(at::kDouble), input.to(at::kDouble))));
  EXPECT_FALSE(ran_on_kernels(torch::gelu(input.t())));
  EXPECT_FALSE(ran_on_kernels(torch::addmm(input, input, input)));
  EXPECT_FALSE(ran_on_kernels(torch::addmm(input[0], input, input, 1, 2)));
  std::thread([&] { EXPECT_FALSE(ran_on_kernels(torch::linear(input, input))); }).join();
  const AutocastScope autocast(at::kCPU, at::kBFloat16);
  EXPECT_EQ(torch::linear(input, input).scalar_type(), at::kBFloat16);
}

TEST_F(Substitution, GivesLibTorchsGradientForKeysThatOverlap) {
  const at::Tensor query = torch::randn({8, 1, 16, 32});
  const at::Tensor signal = torch::randn({8, 1, 47}).requires_grad_();
  const auto gradient = [&](bool substitutes) {
    const fused::SubstitutionScope scope(substitutes);
    const at::Tensor windows = signal.unfold(-1, 32, 1);
    return torch::autograd::grad({torch::scaled_dot_product_attention(query, windows, windows).square().sum()},
                                 {signal})[0];
  };
  EXPECT_TRUE(are_close(gradient(true), gradient(false), 1e-4));
}

TEST_F(Substitution, LetsABiasAndLogitsChangeAfterTheForwardPass) {
  const fused::SubstitutionScope scope(true);
  torch::nn::Linear layer(32, 32);
  const at::Tensor logits = layer(torch::randn({64, 32}));
  const at::Tensor loss = torch::cross_entropy_loss(logits, torch::zeros({64}, at::kLong));
  ASSERT_TRUE(ran_on_kernels(logits) && ran_on_kernels(loss));
  const at::Tensor expected = (logits.softmax(1) - torch::eye(32)[0]).mean(0);
  layer->bias.detach().add_(1);
  logits.detach().zero_();
  loss.backward();
  EXPECT_TRUE(are_close(layer->bias.grad(), expected, 1e-6));
}

TEST_F(Substitution, HoldsNoMoreMemoryThanLibTorch) {
  const auto held = [](bool substitutes, const std::function<at::Tensor()>& forward) {
    const fused::SubstitutionScope scope(substitutes);
    const TensorMemory memory;
    const at::Tensor result = forward();
    EXPECT_EQ(reached_kernels(result), substitutes);
    return memory.held();
  };
  const at::Tensor heads = torch::randn({at::get_num_threads(), 4, 64, 16}).requires_grad_();
  const at::Tensor mask = torch::randn({64, 64}).expand({heads.size(0), 4, 64, 64});
  const auto attend = [&] { return torch::scaled_dot_product_attention(heads, heads, heads, mask); };
  EXPECT_EQ(held(true, attend), heads.nbytes());

  namespace nn = torch::nn;
  const auto model = supervised(nn::Sequential(nn::Linear(64, 256), nn::GELU(), nn::Linear(256, 256), nn::ReLU(),
                                               nn::Linear(256, 256), nn::SiLU(), nn::Linear(256, 64)),
                                "mse");
  const at::Tensor inputs = torch::randn({128, 64});
  const auto predict = [&] { return model->forward({{"inputs", inputs}}).predictions; };
  EXPECT_LE(held(true, predict), held(false, predict));
}

TEST_F(Substitution, LeavesToLibTorchTheShapesThatItIsQuickerOn) {
  const fused::SubstitutionScope scope(true);
  const auto learnt = [](at::IntArrayRef shape) { return torch::ones(shape).requires_grad_(); };
  EXPECT_FALSE(ran_on_kernels(torch::linear(learnt({200'000, 2}), learnt({2, 2}))));
  EXPECT_FALSE(ran_on_kernels(torch::linear(learnt({1, 2048}), learnt({2048, 2048}))));
  EXPECT_FALSE(ran_on_kernels(torch::dropout(learnt({9000, 1}), 0.1, true)));
  EXPECT_FALSE(ran_on_kernels(torch::cross_entropy_loss(learnt({9000, 2}), torch::zeros({9000}, at::kLong))));
}

TEST_F(Substitution, StopsAnInfiniteGradientWhereReluDoes) {
  const auto model = supervised(torch::nn::Sequential(torch::nn::Linear(64, 64), torch::nn::ReLU()), "mse");
  const fused::SubstitutionScope scope(true);
  const at::Tensor activations = model->forward({{"inputs", torch::randn({64, 64})}}).predictions;
  ASSERT_TRUE(ran_on_kernels(activations));
  activations.sqrt().sum().backward();
  EXPECT_TRUE(model->named_parameters()["0.weight"].grad().isfinite().all().item<bool>());
}

TEST_F(Substitution, RunsASmallMlpAsOneNodeWhoseGradientsShareABuffer) {
  namespace nn = torch::nn;
  nn::Sequential net(nn::Linear(8, 64), nn::ReLU(), nn::Linear(64, 30), nn::ReLU(), nn::Linear(30, 1));
  const at::Tensor inputs = torch::randn({50, 8});
  const TensorList expected = torch::autograd::grad({net->forward(inputs).sum()}, net->parameters());
  const fused::SubstitutionScope scope(true);
  const auto model = from_module(net);
  for (const int passes : {1, 2}) {
    const at::Tensor output = model->forward({{"inputs", inputs}}).predictions;
    EXPECT_EQ(node_names(output).size(), 1 + expected.size());
    output.sum().backward();
    for (size_t i = 0; const at::Tensor& parameter : net->parameters()) {
      EXPECT_TRUE(are_close(parameter.grad(), expected[i++] * passes, 1e-4));
      EXPECT_TRUE(parameter.grad().is_alias_of(net->parameters().front().grad()));
    }
  }
}

TEST_F(Substitution, ComputesTanhToItsStatedErrorAndReachesItsLimits) {
  const at::Tensor magnitudes = at::cat({at::linspace(1e-3, 12, 200'000), at::logspace(-30, 38, 1000)});
  const at::Tensor inputs = at::cat({magnitudes, -magnitudes});
  const at::Tensor values = fused::activate(inputs, Activation::Tanh);
  EXPECT_LT((values / inputs.to(at::kDouble).tanh() - 1).abs().max().item<double>(), 4e-7);
  EXPECT_EQ(values.abs().max().item<double>(), 1);
  const at::Tensor odd = at::tensor({-INFINITY, 0.0F, INFINITY, NAN});
  EXPECT_TRUE(fused::activate(odd, Activation::Tanh).allclose(odd.tanh(), 0, 0, /*equal_nan=*/true));
}

TEST_F(Substitution, SaysOnceThatOperatorsAreReplaced) {
  for (const auto& [is_on, bf16] : {std::pair(true, false), {true, true}, {false, false}}) {
    const LogCapture log;
    TrainerConfig config = saving_config("", {{"log_level", "info"}, {"use_fused_kernels", is_on}, {"bf16", bf16}});
    config.logger = log.logger();
    Trainer(config).train();
    EXPECT_EQ(log.count(std::string(cpu_kernels().instruction_set) + " kernels"), is_on ? 1 : 0);
  }
}

TEST_F(Substitution, WarnsOnceWhereBfloat16IsEmulated) {
  const LogCapture log;
  TrainerConfig config = saving_config("", {{"log_level", "warning"}, {"bf16", true}});
  config.logger = log.logger();
  Trainer(config).train();
  EXPECT_EQ(log.count("neither AVX512-BF16 nor AMX"), cpu_emulates_bfloat16() ? 1 : 0);
  EXPECT_TRUE(cpu_emulates_bfloat16() || at::get_cpu_capability() == "AVX512");
}

TEST_F(Substitution, ConvolvesWithinRoundingOfFloat64AndWithTheSameBitsOnAnyThreads) {
  const auto convolve = [](const TensorList& in) { return at::conv2d(in[0], in[1], in[2], 1, 1); };
  // The first is split by its tiles, and the second by its channels.
  for (const auto& [side, channels] : {std::pair<int64_t, int64_t>{41, 20}, {7, 130}}) {
    const TensorList inputs = {at::randn({3, channels, side, side}), at::randn({channels + 3, channels, 3, 3}),
                               at::randn({channels + 3})};
    const fused::SubstitutionScope scope(true);
    const at::Tensor expected = convolve(inputs);
    // LLVM's OpenMP leaks when a team outgrows twice the cores, which LeakSanitizer would report.
    for (const int threads : {1, 2, 3, 4}) {
      const ScopeExit count = thread_count_scope(threads);
      EXPECT_TRUE(agrees_with_plain_form(convolve, inputs));
      EXPECT_TRUE(convolve(inputs).equal(expected));
    }
  }
}

TEST_F(Substitution, PoolsNanAndInfinitiesAsLibTorchDoes) {
  const at::Tensor input = at::full({1, 8, 5, 5}, -INFINITY);
  input[0][1][2].fill_(NAN);
  input[0][2].fill_(INFINITY);
  const auto pool = [&](bool substitutes) {
    const fused::SubstitutionScope scope(substitutes);
    const at::Tensor leaf = input.detach().requires_grad_();
    const at::Tensor output = at::max_pool2d(leaf, 3, 2, 1);
    EXPECT_EQ(ran_on_kernels(output), substitutes);
    output.backward(at::ones_like(output));
    return TensorDict{{"output", output.detach().nan_to_num(7)}, {"gradient", leaf.grad()}};
  };
  EXPECT_TRUE(are_close(pool(true), pool(false), 0));
}

struct ConvolutionalRun {
  TensorDict state;
  double loss;
};

ConvolutionalRun train_convolutional(const JsonObject& changes, std::vector<std::shared_ptr<Callback>> callbacks = {}) {
  namespace nn = torch::nn;
  set_seed(0);
  const nn::Sequential net(nn::Conv2d(16, 16, 3), nn::BatchNorm2d(16), nn::ReLU(), nn::MaxPool2d(2), nn::Flatten(),
                           nn::Linear(256, 3));
  TrainingArguments args = sgd_args({{"per_device_train_batch_size", 4}, {"learning_rate", 0.01}});
  args.update(changes);
  const auto data =
      tensor_dataset({{"inputs", at::randn({16, 16, 10, 10})}, {"labels", at::randint(3, {16}, at::kLong)}});
  Trainer trainer({.model = supervised(net, "cross_entropy"),
                   .args = args,
                   .train_dataset = data,
                   .callbacks = std::move(callbacks)});
  trainer.train();
  return {copy_state_dict(trainer.model()), trainer.evaluate(data).at("eval_loss")};
}

TEST_F(Substitution, TrainsEvaluatesAndResumesAConvolutionalNetwork) {
  const ConvolutionalRun on = train_convolutional({});
  const ConvolutionalRun off = train_convolutional({{"use_fused_kernels", false}});
  EXPECT_TRUE(are_close(on.state, off.state, 1e-5));
  EXPECT_NEAR(on.loss, off.loss, 1e-5);
  const TempFolder folder;
  const JsonObject resuming = {{"output_dir", folder.path()}, {"resume_from_checkpoint", "auto"}};
  train_convolutional(resuming, {interrupt_at(2)});
  EXPECT_TRUE(are_close(train_convolutional(resuming).state, on.state, 0));
}

TEST_F(Substitution, AppliesInEvaluationUnlessTurnedOff) {
  for (const bool is_on : {true, false}) {
    TrainerConfig config = saving_config("", {{"use_fused_kernels", is_on}});
    std::set<bool> seen;
    config.model = from_module(torch::nn::Linear(1, 1), [&](const Batch& /*batch*/) {
      seen.insert(fused::SubstitutionScope::is_active());
      return at::zeros({});
    });
    Trainer(config).evaluate(config.train_dataset);
    EXPECT_THAT(seen, ElementsAre(is_on));
  }
}

/// This encoder of LibTorch's own layers is large enough to reach every substitute.
struct StockEncoder : torch::nn::Module {
  explicit StockEncoder(double dropout)
      : layer(register_module(
            "layer",
            torch::nn::TransformerEncoderLayer(
                torch::nn::TransformerEncoderLayerOptions(32, 2).dim_feedforward(64).dropout(dropout).activation(
                    torch::kGELU)))) {}

  at::Tensor forward(const Batch& batch) {
    const auto encode = [this](const at::Tensor& input) { return layer(input); };
    const at::Tensor hidden = recompute_if_enabled(encode, batch["inputs"].transpose(0, 1));
    fused_steps += is_training() && ran_on_kernels(torch::gelu(hidden)) ? 1 : 0;
    return torch::cross_entropy_loss(hidden.flatten(0, 1), batch["labels"].t().flatten());
  }

  torch::nn::TransformerEncoderLayer layer;
  int fused_steps = 0;
};

struct EncoderRun {
  TensorDict weights;
  int fused_steps;
};

EncoderRun train_encoder(double dropout, const JsonObject& changes,
                         std::vector<std::shared_ptr<Callback>> callbacks = {}) {
  torch::manual_seed(0);
  const auto encoder = std::make_shared<StockEncoder>(dropout);
  TrainingArguments args = sgd_args({{"per_device_train_batch_size", 4}, {"learning_rate", 0.1}});
  args.update(changes);
  Trainer trainer({.model = from_module(encoder, [&](const Batch& batch) { return encoder->forward(batch); }),
                   .args = args,
                   .train_dataset = tensor_dataset(
                       {{"inputs", torch::randn({16, 12, 32})}, {"labels", torch::randint(32, {16, 12}, at::kLong)}}),
                   .callbacks = std::move(callbacks)});
  trainer.train();
  EXPECT_FALSE(fused::SubstitutionScope::is_active());
  return {copy_state_dict(trainer.model()), encoder->fused_steps};
}

TEST_F(Substitution, TrainsAStockModuleToTheSameWeightsUnlessTurnedOff) {
  const EncoderRun on = train_encoder(0, {});
  const EncoderRun off = train_encoder(0, {{"use_fused_kernels", false}});
  EXPECT_EQ(on.fused_steps, 4);
  EXPECT_EQ(off.fused_steps, 0);
  EXPECT_TRUE(are_close(on.weights, off.weights, 1e-6));
}

TEST_F(Substitution, KeepsResumeAndGradientCheckpointingExact) {
  const TensorDict unbroken = train_encoder(0.2, {}).weights;
  EXPECT_TRUE(are_close(train_encoder(0.2, {{"gradient_checkpointing", true}}).weights, unbroken));
  const TempFolder folder;
  const JsonObject resuming = {{"output_dir", folder.path()}, {"resume_from_checkpoint", "auto"}};
  train_encoder(0.2, resuming, {interrupt_at(2)});
  const EncoderRun rest = train_encoder(0.2, resuming);
  EXPECT_EQ(rest.fused_steps, 2);
  EXPECT_TRUE(are_close(rest.weights, unbroken));
}

}  // namespace
}  // namespace stoker::test
