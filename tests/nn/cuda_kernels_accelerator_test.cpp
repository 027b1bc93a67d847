// The CUDA kernels run here on the mock device, as threads of the host, and on the machine's GPU where it has one.

#include <thread>

#include <fmt/ranges.h>

#include <stoker/nn/fused.h>
#include <stoker/nn/recompute.h>

#include "kernels/activation.h"
#include "kernels/cuda/scope.h"
#include "kernels/device_kernels.h"
#include "runtime/scopes.h"
#include "support/accelerator.h"
#include "support/host_launcher.h"
#include "support/mock_device.h"
#include "support/ranks.h"

namespace stoker::test {
namespace {

using fused::CudaKernelsScope;
using fused::Tensors;
using KernelCall = std::function<at::Tensor(const Tensors& inputs)>;

/// These are the dtypes of a layer's output, and of the residual and the parameters.
struct Mixture {
  at::ScalarType narrow;
  at::ScalarType wide;

  std::optional<at::ScalarType> autocast() const { return narrow != wide ? std::optional(narrow) : std::nullopt; }
  std::string name() const { return fmt::format("{} with {}", c10::toString(narrow), c10::toString(wide)); }
};

constexpr Mixture kAllFloat{at::kFloat, at::kFloat};
constexpr Mixture kUnderAutocast{at::kBFloat16, at::kFloat};
constexpr std::array kMixtures = {kAllFloat, kUnderAutocast, Mixture{at::kHalf, at::kFloat},
                                  Mixture{at::kBFloat16, at::kBFloat16}, Mixture{at::kHalf, at::kHalf}};

at::Tensor as_host_double(const at::Tensor& tensor) {
  return tensor.defined() ? tensor.detach().cpu().to(at::kDouble) : tensor;
}

/// Allows for float32 arithmetic, and one rounding of each element to the tensor's dtype. In the result of a GEMM, the
/// roundings of its operands reach every element, so that is measured against the largest.
::testing::AssertionResult is_rounding_of(const at::Tensor& actual, const at::Tensor& exact,
                                          std::optional<at::ScalarType> gemm_dtype = {}) {
  const std::map<at::ScalarType, double> units = {{at::kFloat, 0}, {at::kBFloat16, 0x1p-8}, {at::kHalf, 0x1p-11}};

  const at::Tensor size = exact.abs();
  const at::Tensor rounding =
      gemm_dtype ? 3 * units.at(*gemm_dtype) * size.max() : units.at(actual.scalar_type()) * size;
  const at::Tensor allowed = rounding + (2e-5 * size.max()) + 1e-7;
  if (actual.sizes() != exact.sizes()) {
    return ::testing::AssertionFailure() << "the shape is " << actual.sizes() << ", not " << exact.sizes();
  }
  const auto excess = ((as_host_double(actual) - exact).abs() / allowed).max().item<double>();
  return excess <= 1 ? ::testing::AssertionSuccess()
                     : ::testing::AssertionFailure() << "the error is " << excess << " times what is allowed";
}

Tensors as_leaves(Tensors tensors) {
  for (at::Tensor& tensor : tensors) {
    tensor = tensor.defined() ? tensor.detach().requires_grad_() : tensor;
  }
  return tensors;
}

Tensors defined_among(Tensors tensors) {
  std::erase_if(tensors, [](const at::Tensor& each) { return !each.defined(); });
  return tensors;
}

bool has_fused_node(const at::Tensor& output) {
  const auto is_fused = [](const auto& self, const auto& node) -> bool {
    return node &&
           (node->name().find("FusedOperation") != std::string::npos ||
            std::ranges::any_of(node->next_edges(), [&](const auto& edge) { return self(self, edge.function); }));
  };
  return is_fused(is_fused, output.grad_fn());
}

class CudaKernels : public ::testing::TestWithParam<std::string> {
 protected:
  bool is_ready() {
    if (GetParam() == "mock") {
      if (!is_rank_of(1)) {
        return false;
      }
      mock = &install_mock_device();
      add_fused_kernels_to_mock_device();
      add_cuda_kernels_to_mock_device();
    }
    device = select_device();
    if (!fused::has_cuda_kernels(device)) {
      [] { GTEST_SKIP() << "there is no NVIDIA GPU here, or this build has no CUDA kernels"; }();
      return false;
    }
    set_seed(5);
    return true;
  }

  at::Tensor normal(at::IntArrayRef shape, at::ScalarType dtype = at::kFloat, double deviation = 1) const {
    return (at::randn(shape) * deviation).to(dtype).to(device);
  }

  /// The host's threads are slow, so only a GPU gets the sizes of a real model.
  std::vector<std::vector<int64_t>> shapes(std::vector<std::vector<int64_t>> small, std::vector<int64_t> large) const {
    if (mock == nullptr) {
      small.push_back(std::move(large));
    }
    return small;
  }

  /// Returns what the next dropout of that shape multiplies by, and leaves the generator as it was.
  at::Tensor next_factors(at::IntArrayRef shape, double probability) const {
    const TensorDict before = capture_global_rng(device);
    const at::Tensor factors = fused::dropout(at::ones(shape, device), probability);
    restore_global_rng(before, device);
    return as_host_double(factors);
  }

  /// Compares the output and the gradients with those of `exact` in float64, and the dtype with the plain form's.
  /// The gradients of the first `gemm_inputs` inputs come out of a GEMM.
  void expect_right(const KernelCall& call, const KernelCall& exact, const Tensors& given, Mixture mixture,
                    size_t gemm_inputs = 0) const {
    const auto run = [&](const Tensors& inputs) {
      const AutocastScope autocast(device.type(), mixture.autocast());
      return call(inputs);
    };
    const Tensors inputs = as_leaves(given);
    Tensors doubles;
    std::ranges::transform(given, std::back_inserter(doubles), as_host_double);
    doubles = as_leaves(doubles);
    const at::Tensor output = run(inputs);
    const at::Tensor expected = exact(doubles);
    EXPECT_TRUE(has_fused_node(output));
    EXPECT_TRUE(is_rounding_of(output, expected.detach()));

    const at::Tensor direction = normal(output.sizes(), output.scalar_type());
    const Tensors found = torch::autograd::grad({output}, defined_among(inputs), {direction}, /*retain_graph=*/true);
    const Tensors again = torch::autograd::grad({output}, defined_among(inputs), {direction});
    const Tensors wanted = torch::autograd::grad({expected}, defined_among(doubles), {as_host_double(direction)});
    for (size_t i = 0; i < found.size(); ++i) {
      const auto gemm_dtype = i < gemm_inputs ? std::optional(mixture.narrow) : std::nullopt;
      EXPECT_TRUE(is_rounding_of(found[i], wanted[i], gemm_dtype)) << "for gradient " << i;
      EXPECT_TRUE(found[i].cpu().equal(again[i].cpu())) << "for gradient " << i;
    }

    const CudaKernelsScope off(false);
    const at::Tensor plain = run(inputs);
    EXPECT_FALSE(has_fused_node(plain));
    EXPECT_EQ(output.scalar_type(), plain.scalar_type());
  }

  void expect_right_norm(const Tensors& inputs, Mixture mixture, bool is_rms, double probability) const {
    const at::Tensor factors = next_factors(inputs[0].sizes(), probability);
    expect_right([&](const Tensors& x) { return norm_of(x, is_rms, probability); },
                 [&](const Tensors& x) {
                   return fused::normalize(x[1].defined() ? (x[0] * factors) + x[1] : x[0],
                                           {.weight = x[2], .bias = x[3], .epsilon = 1e-3, .is_rms = is_rms});
                 },
                 inputs, mixture);
  }

  static at::Tensor norm_of(const Tensors& x, bool is_rms, double probability) {
    const fused::Norm norm{.weight = x[2], .bias = x[3], .epsilon = 1e-3, .is_rms = is_rms};
    return x[1].defined() ? fused::dropout_add_normalize(x[0], x[1], probability, norm) : fused::normalize(x[0], norm);
  }

  /// The first two labels are the first and the last class, and the third is ignored.
  static at::Tensor labels_for(int64_t rows, int64_t classes) {
    at::Tensor labels = at::randint(classes, {rows}, at::kLong);
    labels.slice(0, 0, 3).copy_(at::tensor({int64_t{0}, classes - 1, kIgnoreIndex}));
    return labels;
  }

  const fused::CrossEntropyRowsKernel& loss_kernel() const { return fused::kernels_of(device).cross_entropy_rows; }

  void expect_right_rows(const at::Tensor& logits, int64_t classes, double smoothing) const {
    const at::Tensor labels = labels_for(logits.size(0), classes);
    const at::Tensor before = as_host_double(logits).requires_grad_();
    const at::Tensor losses =
        at::cross_entropy_loss(before.slice(1, 0, classes), labels, {}, at::Reduction::None, kIgnoreIndex, smoothing);
    losses.sum().backward();
    for (const bool writes : {false, true}) {
      const at::Tensor found =
          loss_kernel().forward(logits, labels.to(device), classes, kIgnoreIndex, smoothing, writes);
      EXPECT_EQ(found.scalar_type(), at::kFloat);
      EXPECT_TRUE(is_rounding_of(found, losses.detach()));
      EXPECT_TRUE(writes || as_host_double(logits).nan_to_num().equal(before.nan_to_num()));
    }
    EXPECT_TRUE(is_rounding_of(logits, before.grad()));
    EXPECT_TRUE(at::allclose(as_host_double(logits), before.grad(), 0.005, 1e-6));  // Most entries are tiny.
    EXPECT_FALSE(logits.cpu()[2].any().item<bool>());
    EXPECT_FALSE(logits.cpu().slice(1, classes).any().item<bool>());
  }

  /// Runs all four kernels. Its inputs are the hidden state, a weight and a bias, and the norm's weight.
  static at::Tensor block_of(const Tensors& x) {
    const at::Tensor inner = fused::linear_and_activate(x[0], x[1], x[2], Activation::GeluTanh);
    return fused::dropout_add_normalize(inner, fused::dropout_add(inner, x[0], 0.2), 0.1, {.weight = x[3]});
  }

  Tensors block_inputs() const {
    return as_leaves({normal({5, 128}), normal({128, 128}, at::kFloat, 0.1), normal({128}), normal({128})});
  }

  MockDevice* mock = nullptr;
  at::Device device = at::kCPU;

 private:
  CudaKernelsScope scope_{true};
};

TEST_P(CudaKernels, DropoutWithTheResidualIsRight) {
  if (!is_ready()) {
    return;
  }
  for (const Mixture mixture : kMixtures) {
    for (const auto& shape : shapes({{}, {7}, {3, 8}, {3, 5, 61}}, {8, 1024, 768})) {
      SCOPED_TRACE(fmt::format("{}, {}", mixture.name(), shape));
      for (const at::Tensor& residual : {normal(shape, mixture.wide), at::Tensor()}) {
        const at::Tensor factors = next_factors(shape, 0.3);
        expect_right(
            [](const Tensors& x) {
              return x[1].defined() ? fused::dropout_add(x[0], x[1], 0.3) : fused::dropout(x[0], 0.3);
            },
            [&](const Tensors& x) { return x[1].defined() ? (x[0] * factors) + x[1] : x[0] * factors; },
            {normal(shape, mixture.narrow), residual}, mixture);
      }
    }
  }
}

TEST_P(CudaKernels, DropoutDropsIndependentlyAtItsRate) {
  if (!is_ready()) {
    return;
  }
  const at::Tensor ones = at::ones({512, 512}, device);
  for (const double probability : {0.1, 0.5, 0.97}) {
    const at::Tensor factors = as_host_double(fused::dropout(ones, probability));
    const at::Tensor kept = factors.ne(0).to(at::kDouble);
    EXPECT_TRUE(are_close(factors, kept / (1 - probability), 1e-5));
    const auto standardized = [&](const at::Tensor& drawn) {
      return (drawn.ne(0).to(at::kDouble) - (1 - probability)) / std::sqrt(probability * (1 - probability));
    };
    const at::Tensor z = standardized(factors).flatten();
    constexpr double kFiveDeviations = 5.0 / 512;
    EXPECT_NEAR(z.mean().item<double>(), 0, kFiveDeviations);
    for (const int64_t lag : {1, 2, 8, 512, 4096}) {
      EXPECT_NEAR((z * z.roll(lag)).mean().item<double>(), 0, kFiveDeviations) << lag;
    }
    const at::Tensor next = standardized(fused::dropout(ones, probability).cpu()).flatten();
    EXPECT_NEAR((z * next).mean().item<double>(), 0, kFiveDeviations);
  }
}

TEST_P(CudaKernels, DropoutFollowsTheGeneratorOfTheDeviceAlone) {
  if (!is_ready()) {
    return;
  }
  const Tensors inputs = block_inputs();
  const TensorDict before = capture_global_rng(device);
  const at::Tensor first = block_of(inputs).cpu();
  EXPECT_TRUE(capture_global_rng(device)["cpu"].equal(before["cpu"]));
  EXPECT_FALSE(block_of(inputs).cpu().equal(first));
  restore_global_rng(before, device);
  EXPECT_TRUE(block_of(inputs).cpu().equal(first));
}

TEST_P(CudaKernels, NormsAreRightInEveryDtype) {
  if (!is_ready()) {
    return;
  }
  for (const Mixture mixture : kMixtures) {
    for (const bool is_rms : {false, true}) {
      for (const auto& shape : shapes({{5, 1, 24}, {2, 259}}, {8, 1024, 768})) {
        SCOPED_TRACE(fmt::format("{}, {}, RMS {}", mixture.name(), shape, is_rms));
        const at::Tensor input = normal(shape, mixture.narrow);
        const at::Tensor weight = normal({shape.back()}, mixture.wide);
        const at::Tensor bias = normal({shape.back()}, mixture.wide);
        expect_right_norm({input, normal(shape, mixture.wide), weight, bias}, mixture, is_rms, 0.25);
        expect_right_norm({input, normal(shape, mixture.narrow), weight, {}}, mixture, is_rms, 0);
        expect_right_norm({input, {}, weight, bias}, mixture, is_rms, 0);
      }
    }
  }
}

TEST_P(CudaKernels, NormsAreRightAtEveryWidth) {
  if (!is_ready()) {
    return;
  }
  for (const auto& shape : shapes({{5}, {9, 7}, {2, 256}, {5, 768}, {2, 1001}, {1, 4096}}, {3001, 4095})) {
    SCOPED_TRACE(fmt::format("{}", shape));
    // The large mean would cancel a variance that was taken from the mean of the squares.
    expect_right_norm(
        {normal(shape, at::kBFloat16), normal(shape) + 30, normal({shape.back()}), normal({shape.back()})},
        kUnderAutocast, /*is_rms=*/false, 0.1);
  }
  const Tensors too_wide = as_leaves({normal({2, 4097}), {}, normal({4097}), {}});
  EXPECT_FALSE(has_fused_node(norm_of(too_wide, /*is_rms=*/false, 0)));
}

TEST_P(CudaKernels, BiasWithTheActivationIsRight) {
  if (!is_ready()) {
    return;
  }
  for (const Activation activation :
       {Activation::Relu, Activation::Gelu, Activation::GeluTanh, Activation::Silu, Activation::Tanh}) {
    const auto call = [&](const Tensors& x) { return fused::linear_and_activate(x[0], x[1], x[2], activation); };
    for (const Mixture mixture : kMixtures) {
      for (const auto& shape : shapes({{1, 128}, {9, 131}, {2, 4104}}, {2050, 3072})) {
        SCOPED_TRACE(fmt::format("{}, {}, activation {}", mixture.name(), shape, static_cast<int>(activation)));
        // These products are exact in every dtype, so that no rounding takes ReLU to its other side.
        const auto halves = [&](at::IntArrayRef size) {
          return (at::randint(-3, 4, size) / 2).to(mixture.wide).to(device);
        };
        expect_right(call, call, {halves({1, shape[0], 6}), halves({shape[1], 6}), normal({shape[1]}, mixture.wide)},
                     mixture, /*gemm_inputs=*/2);
      }
    }
  }
}

TEST_P(CudaKernels, ActivationsKeepLargeValuesFiniteAndPassNanOn) {
  if (!is_ready()) {
    return;
  }
  const at::Tensor values = at::tensor({-6e4F, -200.0F, -20.0F, 0.0F, 20.0F, 200.0F, 6e4F, NAN}).unsqueeze(0);
  const fused::BiasActivationKernel& kernel = fused::kernels_of(device).bias_activation;
  for (const Activation activation :
       {Activation::Relu, Activation::Gelu, Activation::GeluTanh, Activation::Silu, Activation::Tanh}) {
    const at::Tensor exact = as_host_double(values).requires_grad_();
    const at::Tensor output = fused::activate(exact, activation);
    output.sum().backward();
    const Tensors inputs = {values.to(device), at::zeros({8}, device)};
    const at::Tensor slopes = kernel.backward(inputs, at::ones({1, 8}, device), activation, {true, false}).front();
    EXPECT_TRUE(at::allclose(as_host_double(kernel.forward(inputs, activation)), output, 1e-6, 1e-6, true));
    EXPECT_TRUE(at::allclose(as_host_double(slopes), exact.grad(), 1e-6, 1e-6, true));
  }
}

TEST_P(CudaKernels, RowLossesAndTheirGradientInPlaceAreRight) {
  if (!is_ready()) {
    return;
  }
  for (const at::ScalarType dtype : {at::kFloat, at::kBFloat16, at::kHalf}) {
    // These are the rows, the classes and the columns.
    for (const auto& size :
         shapes({{3, 1, 1}, {9, 3, 3}, {9, 301, 301}, {4, 250, 320}, {3, 4201, 4203}}, {300, 50257, 50304})) {
      for (const double smoothing : {0.0, 0.2}) {
        SCOPED_TRACE(fmt::format("{}, {}, smoothing {}", c10::toString(dtype), size, smoothing));
        const at::Tensor logits = (at::randn({size[0], size[2]}) * 3) + 100;
        logits.slice(1, size[1]).fill_(NAN);
        expect_right_rows(logits.to(dtype).to(device), size[1], smoothing);
      }
    }
  }
  expect_right_rows(normal({20, 5}).t(), 17, 0.1);
}

TEST_P(CudaKernels, RowLossesAreNanOnlyWhereTheyMustBe) {
  if (!is_ready()) {
    return;
  }
  const at::Tensor given = at::zeros({7, 24});
  given[0].slice(0, 0, 16).fill_(-INFINITY);
  given[1][9].fill_(NAN);
  given[2][9].fill_(INFINITY);
  given[6].fill_(NAN);
  const at::Tensor logits = given.to(device);
  const at::Tensor labels = at::tensor(std::vector<int64_t>{17, 0, 0, 20, -1, int64_t{1} << 32, 5}).to(device);
  const at::Tensor losses = loss_kernel().forward(logits, labels, 20, /*ignore_index=*/5, 0, true).cpu();
  EXPECT_NEAR(losses[0].item<double>(), std::log(4), 1e-6);
  EXPECT_EQ(losses[6].item<double>(), 0);
  EXPECT_THAT(to_vector(losses.isnan().to(at::kLong)), ElementsAre(0, 1, 1, 1, 1, 1, 0));
  EXPECT_THAT(to_vector(logits.cpu().isnan().sum(1)), ElementsAre(0, 20, 20, 20, 20, 20, 0));
  EXPECT_EQ(loss_kernel().forward(logits.slice(0, 0, 0), labels.slice(0, 0, 0), 20, 5, 0, true).numel(), 0);
}

TEST_P(CudaKernels, CrossEntropyIsRight) {
  if (!is_ready()) {
    return;
  }
  for (const Mixture mixture : kMixtures) {
    for (const auto& shape : shapes({{9, 131}, {4, 1024}}, {300, 50257})) {
      for (const double smoothing : {0.0, 0.1}) {
        SCOPED_TRACE(fmt::format("{}, {}, smoothing {}", mixture.name(), shape, smoothing));
        const at::Tensor labels = labels_for(shape[0], shape[1]);
        const auto call = [&](const Tensors& x) {
          return cross_entropy(x[0], labels.to(x[0].device()), {.label_smoothing = smoothing}).loss;
        };
        expect_right(call, call, {normal(shape, mixture.narrow, 3)}, mixture);
      }
    }
  }
}

TEST_P(CudaKernels, StridedAndUnalignedTensorsAreRight) {
  if (!is_ready()) {
    return;
  }
  const auto unaligned = [&](int64_t rows, at::ScalarType dtype) {
    return normal({(rows * 136) + 1}, dtype).slice(0, 1).view({rows, 136});
  };
  expect_right_norm(
      {unaligned(3, at::kBFloat16), normal({136, 3}).t(), unaligned(1, at::kFloat)[0], normal({136, 2}).select(1, 0)},
      kUnderAutocast, /*is_rms=*/false, 0.2);
  const at::Tensor labels = labels_for(3, 136);
  const auto loss = [&](const Tensors& x) { return cross_entropy(x[0], labels.to(x[0].device())).loss; };
  expect_right(loss, loss, {unaligned(3, at::kBFloat16)}, kUnderAutocast);
  expect_right(loss, loss, {normal({136, 3}).t()}, kAllFloat);

  const at::Tensor around = unaligned(5, at::kHalf);
  const at::Tensor before = around.cpu();
  expect_right_rows(around.slice(0, 1, 4), 130, 0);
  EXPECT_TRUE(around.cpu().slice(0, 0, 5, 4).equal(before.slice(0, 0, 5, 4)));
}

TEST_P(CudaKernels, EachGradientCanBeAskedForAlone) {
  if (!is_ready()) {
    return;
  }
  const Tensors inputs = block_inputs();
  const at::Tensor output = block_of(inputs).square().sum();
  const Tensors all = torch::autograd::grad({output}, inputs, {}, /*retain_graph=*/true);
  for (size_t i = 0; i < inputs.size(); ++i) {
    EXPECT_TRUE(are_close(torch::autograd::grad({output}, {inputs[i]}, {}, true).front().cpu(), all[i].cpu())) << i;
  }
}

TEST_P(CudaKernels, RecomputationDrawsTheSameMasks) {
  if (!is_ready()) {
    return;
  }
  const Tensors inputs = block_inputs();
  const at::Tensor direction = normal({5, 128});
  const TensorDict before = capture_global_rng(device);
  const Tensors direct = torch::autograd::grad({block_of(inputs)}, inputs, {direction});
  restore_global_rng(before, device);
  const Tensors outputs = recompute(MultiBlock([](const Tensors& x) { return Tensors{block_of(x)}; }), inputs);
  const Tensors recomputed = torch::autograd::grad(outputs, inputs, {direction});
  for (size_t i = 0; i < inputs.size(); ++i) {
    EXPECT_TRUE(are_close(recomputed[i].cpu(), direct[i].cpu())) << i;
  }
}

TEST_P(CudaKernels, SecondDerivativesAreRight) {
  if (!is_ready()) {
    return;
  }
  const at::Tensor labels = labels_for(5, 128);
  const auto penalty_gradients = [&](const Tensors& x, const at::Tensor& logits) {
    const at::Tensor loss = cross_entropy(logits, labels.to(logits.device())).loss;
    const at::Tensor slope = torch::autograd::grad({loss}, {x[0]}, {}, true, /*create_graph=*/true).front();
    return torch::autograd::grad({slope.square().sum()}, x);
  };
  const Tensors inputs = block_inputs();
  const TensorDict before = capture_global_rng(device);
  const at::Tensor first = as_host_double(fused::dropout(at::ones({5, 128}, device), 0.2));
  const at::Tensor second = as_host_double(fused::dropout(at::ones({5, 128}, device), 0.1));
  restore_global_rng(before, device);
  const Tensors found = penalty_gradients(inputs, block_of(inputs));

  Tensors x;
  std::ranges::transform(inputs, std::back_inserter(x), as_host_double);
  x = as_leaves(x);
  const at::Tensor inner = at::gelu(at::linear(x[0], x[1], x[2]), "tanh");
  const Tensors wanted = penalty_gradients(x, at::layer_norm((inner * (first + second)) + x[0], {128}, x[3]));
  for (size_t i = 0; i < x.size(); ++i) {
    EXPECT_TRUE(is_rounding_of(found[i], wanted[i])) << i;
  }
}

TEST_P(CudaKernels, AreOffOutsideTheScope) {
  if (!is_ready()) {
    return;
  }
  const Tensors inputs = block_inputs();
  const at::Tensor output = block_of(inputs).square().sum();
  const at::Tensor inside = torch::autograd::grad({output}, {inputs[0]}, {}, /*retain_graph=*/true).front();
  std::thread([&] {
    EXPECT_FALSE(has_fused_node(block_of(inputs)));
    EXPECT_TRUE(are_close(torch::autograd::grad({output}, {inputs[0]}).front().cpu(), inside.cpu()));
  }).join();
  EXPECT_FALSE(fused::has_cuda_kernels(at::kCPU));
}

STOKER_RUN_ON_ACCELERATORS(CudaKernels);

class CudaKernelLaunches : public CudaKernels {
 protected:
  /// Counts the mock's operators and the kernels in both passes under autocast, with the kernels off and then on.
  std::vector<int64_t> launches_of(const KernelCall& call, const Tensors& given) const {
    std::vector<int64_t> counts;
    for (const bool is_on : {false, true}) {
      const CudaKernelsScope scope(is_on);
      const Tensors inputs = as_leaves(given);
      const int64_t waits = mock->waits;
      take_mock_work();
      const at::Tensor output = [&] {
        const AutocastScope autocast(device.type(), at::kBFloat16);
        return call(inputs);
      }();
      torch::autograd::grad({output}, inputs, {output.detach()});
      counts.push_back(take_mock_work().operators + take_host_launches());
      EXPECT_TRUE(!is_on || mock->waits == waits);
    }
    return counts;
  }
};

TEST_P(CudaKernelLaunches, AreFewAndNeverWait) {
  if (!is_ready()) {
    return;
  }
  using ::testing::Gt;
  const at::Tensor narrow = normal({4, 128}, at::kBFloat16);
  const at::Tensor wide = normal({4, 128});
  const at::Tensor vector = normal({128});
  const at::Tensor labels = labels_for(4, 128).to(device);
  EXPECT_THAT(launches_of([](const Tensors& x) { return fused::dropout_add(x[0], x[1], 0.1); }, {narrow, wide}),
              ElementsAre(Gt(3), 3));
  EXPECT_THAT(launches_of([](const Tensors& x) { return norm_of(x, false, 0.1); }, {narrow, wide, vector, vector}),
              ElementsAre(Gt(4), 4));
  EXPECT_THAT(launches_of([](const Tensors& x) { return norm_of(x, true, 0.1); }, {narrow, wide, vector, vector}),
              ElementsAre(Gt(4), 4));
  EXPECT_THAT(
      launches_of([](const Tensors& x) { return fused::linear_and_activate(x[0], x[1], x[2], Activation::Gelu); },
                  {narrow, normal({128, 128}), vector}),
      ElementsAre(Gt(8), 8));
  EXPECT_THAT(launches_of([&](const Tensors& x) { return cross_entropy(x[0], labels).loss; }, {narrow}),
              ElementsAre(Gt(9), 9));
}

INSTANTIATE_TEST_SUITE_P(On, CudaKernelLaunches, ::testing::Values("mock"),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace stoker::test
