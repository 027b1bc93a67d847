#include "kernels/cpu/dispatch.h"
#include "kernels/substitution.h"
#include "nn/plain_form.h"
#include "runtime/scopes.h"

namespace stoker::test {
namespace {

constexpr auto kActivations = std::to_array(
    {Activation::None, Activation::Relu, Activation::Gelu, Activation::GeluTanh, Activation::Silu, Activation::Tanh});

/// Returns the factors that the next dropout will multiply by.
at::Tensor next_dropout_factors(at::IntArrayRef shape, double probability) {
  const TensorDict before = capture_global_rng(at::kCPU);
  at::Tensor factors = fused::dropout(torch::ones(shape), probability);
  restore_global_rng(before, at::kCPU);
  return factors;
}

TEST(FusedLinear, AgreesWithItsPlainFormAtAwkwardSizes) {
  torch::manual_seed(0);
  const std::vector<std::array<int64_t, 3>> sizes = {{1, 1, 1},     {1, 7, 300},    {5, 1, 3},      {7, 13, 17},
                                                     {64, 784, 10}, {33, 1030, 70}, {131, 65, 601}, {1100, 40, 49},
                                                     {6, 16, 64},   {200, 520, 270}};
  for (const auto& [rows, features, outputs] : sizes) {
    for (const bool is_transposed : {false, true}) {
      const at::Tensor weight = torch::randn({outputs, features}) / std::sqrt(features);
      EXPECT_TRUE(agrees_with_plain_form(
          [](const TensorList& x) { return fused::linear(x[0], x[1], x[2], Activation::GeluTanh); },
          {torch::randn({rows, features}), is_transposed ? weight.t().contiguous().t() : weight,
           torch::randn({outputs})}))
          << rows << " by " << features << " by " << outputs << ", transposed " << is_transposed;
    }
  }
}

TEST(FusedLinear, TakesViewsAndAnyNumberOfDimensions) {
  torch::manual_seed(0);
  const at::Tensor weight = torch::randn({9, 6});
  const std::vector<FusedFunction> functions = {
      [](const TensorList& x) { return fused::linear(x[0].slice(2, 3, 9), x[1]); },
      [](const TensorList& x) { return fused::linear(x[0][0].slice(1, 0, 12, 2), x[1]); },
      [](const TensorList& x) { return fused::linear(x[0][1].slice(1, 2, 8), x[1]).sum(); },
      [](const TensorList& x) { return fused::linear(x[0][0].t(), x[1].slice(1, 0, 5)).t(); },
      [](const TensorList& x) { return fused::linear(x[0][0][0].slice(0, 0, 6), x[1]).relu_(); },
      [](const TensorList& x) { return fused::linear(x[0][0][0].slice(0, 0, 6).expand({4, 6}), x[1]); }};
  for (const FusedFunction& function : functions) {
    EXPECT_TRUE(agrees_with_plain_form(function, {torch::randn({2, 5, 12}), weight}));
  }
  EXPECT_THAT(fused::linear(torch::ones({0, 6}), weight).sizes(), ElementsAre(0, 9));
}

TEST(FusedLinear, GivesARowTheSameBitsInAnyBatchOnAnyThreads) {
  if (!has_cpu_kernels()) {
    GTEST_SKIP() << "this processor has no kernels";
  }
  torch::manual_seed(0);
  const at::Tensor input = torch::randn({300, 700});
  const at::Tensor weight = torch::randn({200, 700});
  const at::Tensor bias = torch::randn({200});
  const at::Tensor all = fused::linear(input, weight, bias);
  for (const int64_t threads : {1, 3, 4}) {
    const ScopeExit scope = thread_count_scope(threads);
    EXPECT_TRUE(are_close(fused::linear(input, weight, bias), all));
    EXPECT_TRUE(are_close(fused::linear(input.slice(0, 0, 5), weight, bias), all.slice(0, 0, 5)));
  }
}

TEST(FusedLinear, DifferentiatesThroughAFrozenWeight) {
  torch::manual_seed(0);
  const at::Tensor weight = torch::randn({4, 3});
  for (const int order : {1, 2}) {
    EXPECT_TRUE(agrees_with_plain_form(
        [&](const TensorList& x) { return fused::linear(x[0].sin(), weight.to(x[0].dtype()), x[1]).tanh(); },
        {torch::randn({5, 3}), torch::randn({4})}, order));
  }
}

TEST(FusedActivations, AgreeWithTheirPlainFormsAndKeepANaN) {
  torch::manual_seed(0);
  const at::Tensor wide = torch::cat({torch::linspace(-9, 9, 1000), torch::tensor({-1e4F, -90.0F, 90.0F})});
  for (const Activation activation : kActivations) {
    const FusedFunction alone = [=](const TensorList& x) { return fused::activate(x[0], activation) * 1; };
    EXPECT_TRUE(agrees_with_plain_form(alone, {wide}, 1, activation != Activation::None));
    EXPECT_TRUE(are_close(alone({wide.slice(0, 0, 1000)}).to(at::kDouble),
                          alone({wide.slice(0, 0, 1000).to(at::kDouble)}), 2e-6));
    EXPECT_TRUE(alone({torch::full({3}, NAN)}).isnan().all().item<bool>());
    for (const int order : {1, 2}) {
      EXPECT_TRUE(
          agrees_with_plain_form([=](const TensorList& x) { return fused::linear(x[0], x[1], x[2], activation); },
                                 {torch::randn({3, 4, 5}), torch::randn({11, 5}), torch::randn({11})}, order));
    }
  }
}

TEST(FusedDropout, DropsItsShareWithNoPattern) {
  torch::manual_seed(0);
  for (const double probability : {0.1, 0.5}) {
    const at::Tensor factors = fused::dropout(torch::ones({1000, 1001}), probability);
    EXPECT_FLOAT_EQ(factors.max().item<float>(), static_cast<float>(1 / (1 - probability)));
    // Each bound is five standard deviations or more.
    const at::Tensor noise = (factors.eq(0).to(at::kDouble) - probability) / std::sqrt(probability * (1 - probability));
    EXPECT_NEAR(noise.mean().item<double>(), 0, 0.005);
    for (const int64_t dim : {0, 1}) {
      EXPECT_NEAR(noise.mean(dim).std().item<double>() * std::sqrt(1000), 1, 0.12);
      for (const int64_t shift : {1, 2, 8, 16}) {
        EXPECT_NEAR((noise * noise.roll(shift, dim)).mean().item<double>(), 0, 0.005);
      }
    }
    const at::Tensor next = fused::dropout(torch::ones({1000, 1001}), probability);
    EXPECT_NEAR((noise * (next - 1)).mean().item<double>(), 0, 0.005);
  }
  EXPECT_EQ(fused::dropout(torch::ones({5}), 1).sum().item<double>(), 0);
  EXPECT_TRUE(fails<ArgumentError>([] { fused::dropout(torch::ones({5}), 1.5); }, {"dropout", "1.5"}));
}

TEST(FusedDropout, FollowsTheGlobalGeneratorAndNotTheThreadCount) {
  const auto drawn = [](int64_t threads) {
    const ScopeExit scope = thread_count_scope(threads);
    torch::manual_seed(3);
    return fused::dropout(torch::ones({301, 257}), 0.3);
  };
  EXPECT_TRUE(are_close(drawn(1), drawn(3)));
}

TEST(FusedDropout, HasTheGradientsOfItsMask) {
  torch::manual_seed(0);
  for (const int order : {1, 2}) {
    const TensorList inputs = {torch::randn({3, 7, 19}), torch::randn({3, 7, 19})};
    const at::Tensor factors = next_dropout_factors({3, 7, 19}, 0.3);
    EXPECT_TRUE(agrees_with([](const TensorList& x) { return fused::dropout_add(x[0], x[1], 0.3).sin(); },
                            [&](const TensorList& x) { return (x[0] * factors + x[1]).sin(); }, inputs, order));
  }
}

TEST(FusedNorm, AgreesWithItsPlainFormAtAwkwardSizes) {
  torch::manual_seed(0);
  for (const auto& [rows, width] : {std::pair<int64_t, int64_t>{1, 3}, {5, 16}, {7, 37}, {300, 131}}) {
    for (const bool is_rms : {false, true}) {
      for (const int order : {1, 2}) {
        const TensorList inputs = {torch::randn({rows, width}) + 3, torch::randn({width}), torch::randn({width})};
        const auto norm = [=](const TensorList& x) { return fused::Norm{x[1], x[2], 1e-2, is_rms}; };
        EXPECT_TRUE(agrees_with_plain_form([&](const TensorList& x) { return fused::normalize(x[0], norm(x)); }, inputs,
                                           order));
        // The input comes from the residual, as it does in a block.
        const at::Tensor factors = next_dropout_factors({rows, width}, 0.2);
        EXPECT_TRUE(agrees_with(
            [&](const TensorList& x) { return fused::dropout_add_normalize(x[0].sin(), x[0], 0.2, norm(x)); },
            [&](const TensorList& x) { return fused::normalize(x[0].sin() * factors + x[0], norm(x)); }, inputs,
            order));
      }
    }
  }
}

TEST(FusedNorm, KeepsItsDigitsBesideAHugeFeature) {
  if (!has_cpu_kernels()) {
    GTEST_SKIP() << "this processor has no kernels";
  }
  torch::manual_seed(0);
  const at::Tensor input = torch::randn({64, 768}) / 2;
  input.select(1, 5).fill_(3000);
  const at::Tensor weight = torch::ones(768);
  for (const bool is_rms : {false, true}) {
    const at::Tensor own = fused::normalize(input, {.weight = weight, .is_rms = is_rms});
    const at::Tensor exact =
        fused::normalize(input.to(at::kDouble), {.weight = weight.to(at::kDouble), .is_rms = is_rms});
    // The bound allows for rounding the centred value, the scale and their product.
    EXPECT_LT((own / exact - 1).select(1, 5).abs().max().item<double>(), 3 * 0x1p-24) << is_rms;
  }
}

TEST(FusedNorm, TakesRowsThatAreConstantOrFarFromZero) {
  if (!has_cpu_kernels()) {
    GTEST_SKIP() << "this processor has no kernels";
  }
  torch::manual_seed(0);
  const fused::Norm norm{.weight = torch::ones(131), .epsilon = 1e-12};
  const at::Tensor constants = (torch::randn({200, 1}) * 1e4).expand({200, 131});
  EXPECT_TRUE(are_close(fused::normalize(constants, norm), torch::zeros({200, 131}), 1e-6));
  const at::Tensor noise = torch::randint(-8, 8, {7, 131}, at::kFloat);
  EXPECT_TRUE(are_close(fused::normalize(noise + 1e4, norm), fused::normalize(noise, norm), 2e-4));
}

TEST(FusedNorm, StandsInForLibTorchsModule) {
  torch::manual_seed(0);
  const at::Tensor input = torch::randn({2, 3, 10});
  torch::nn::Sequential own(LayerNorm(10));
  torch::nn::Sequential stock(torch::nn::LayerNorm(torch::nn::LayerNormOptions({10})));
  EXPECT_EQ(own->named_parameters().keys(), stock->named_parameters().keys());
  EXPECT_TRUE(are_close(own->forward(input), stock->forward(input), 1e-6));
}

struct HalvesImpl : torch::nn::Module {
  // NOLINTNEXTLINE(readability-make-member-function-const): Sequential refuses a const `forward`.
  std::vector<at::Tensor> forward(const at::Tensor& input) { return input.chunk(parts, 1); }
  int64_t parts = 2;
};
TORCH_MODULE(Halves);

struct GateImpl : torch::nn::Module {
  // NOLINTNEXTLINE(readability-make-member-function-const): the same.
  at::Tensor forward(const std::vector<at::Tensor>& halves) { return halves[0] * halves[gate].sigmoid(); }
  size_t gate = 1;
};
TORCH_MODULE(Gate);

TEST(FusedSequential, GivesWhatTheModuleItselfGives) {
  namespace nn = torch::nn;
  torch::manual_seed(0);
  nn::Sequential net(nn::Flatten(), nn::Linear(26, 39), nn::ReLU(), nn::Linear(39, 50), Halves(), Gate(),
                     nn::Linear(nn::LinearOptions(25, 27).bias(false)), nn::GELU(nn::GELUOptions().approximate("tanh")),
                     nn::Linear(27, 27), nn::SiLU(), nn::Linear(27, 27), nn::GELU(), nn::Linear(27, 3),
                     nn::Dropout(0.3));
  const Batch batch = {{"inputs", torch::randn({61, 2, 13}) * 20}, {"labels", torch::randn({61, 3})}};
  const auto with_gradients = [&](const std::function<at::Tensor()>& predict) {
    torch::manual_seed(1);
    const at::Tensor predictions = predict();
    TensorList found = torch::autograd::grad({predictions.square().mean()}, net->parameters());
    found.push_back(predictions);
    std::ranges::transform(found, found.begin(), [](const at::Tensor& each) { return each.flatten(); });
    return torch::cat(found);
  };
  const auto on_kernels = [&] {
    const fused::SubstitutionScope scope(true);
    return supervised(net, "mse")->forward(batch).predictions;
  };
  EXPECT_EQ(reached_kernels(on_kernels()), has_cpu_kernels());
  EXPECT_TRUE(
      are_close(with_gradients(on_kernels), with_gradients([&] { return net->forward(batch["inputs"]); }), 1e-5));
}

TEST(FusedLayers, NameAShapeThatDoesNotFit) {
  const at::Tensor input = torch::ones({2, 3});
  EXPECT_TRUE(fails<ModelError>([&] { fused::linear(input, torch::ones({4, 5})); }, {"[4, 5]", "3 features"}));
  EXPECT_TRUE(fails<ModelError>([&] { fused::linear(input, input, torch::ones({3})); }, {"bias", "[2]"}));
  EXPECT_TRUE(fails<ModelError>([&] { fused::dropout_add(input, input[0], 0.1); }, {"residual", "[2, 3]"}));
  EXPECT_TRUE(fails<ModelError>([&] { fused::normalize(input, {.weight = input}); }, {"weight", "[3]"}));
}

TEST(FusedLayers, FollowAutocast) {
  const AutocastScope autocast(at::kCPU, at::kBFloat16);
  EXPECT_EQ(fused::linear(torch::ones({2, 3}), torch::ones({4, 3})).scalar_type(), at::kBFloat16);
}

}  // namespace
}  // namespace stoker::test
