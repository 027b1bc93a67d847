// What the CPU's kernels compute under autocast to bfloat16.

#include <stoker/nn/fused_attention.h>

#include "kernels/gate.h"
#include "kernels/rotary.h"
#include "kernels/substitution.h"
#include "nn/plain_form.h"
#include "support/models.h"

namespace stoker::test {
namespace {

class SubstitutionUnderAutocast : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!has_cpu_kernels()) {
      GTEST_SKIP() << "this processor has no kernels";
    }
    torch::manual_seed(0);
  }

  static at::Tensor narrow(at::IntArrayRef shape) { return at::randn(shape).to(at::kBFloat16); }
};

/// Gives `function` the dtypes of `inputs`, and expects its result in `dtype`. Values and derivatives must be within a
/// few roundings of float64.
::testing::AssertionResult is_kernel_in(at::ScalarType dtype, const FusedFunction& function, const TensorList& inputs,
                                        int highest_order = 2) {
  const auto mixed = [&](TensorList wide) {
    for (size_t i = 0; i < wide.size(); ++i) {
      wide[i] = wide[i].to(inputs[i].dtype());
    }
    const fused::SubstitutionScope substitution(true);
    const AutocastScope autocast(at::kCPU, at::kBFloat16);
    const at::Tensor result = function(wide);
    EXPECT_EQ(result.scalar_type(), dtype);
    EXPECT_TRUE(!result.requires_grad() || reached_kernels(result));
    return result.to(at::kFloat);
  };
  // The result's gradient is rounded to its dtype before any kernel sees it.
  const auto exact = [&](const TensorList& wide) { return function(wide).to(dtype).to(at::kDouble); };
  for (int order = 1; order <= highest_order; ++order) {
    const TensorList actual = value_and_gradients(mixed, inputs, at::kFloat, order);
    const TensorList expected = value_and_gradients(exact, inputs, at::kDouble, order);
    for (size_t i = 0; i < actual.size(); ++i) {
      const double tolerance = 0.01 * order * std::max(1.0, expected[i].abs().max().item<double>());
      if (auto result = are_close(actual[i].to(at::kDouble), expected[i], tolerance); !result) {
        return result << " in the tensor " << i << " at order " << order;
      }
    }
  }
  return ::testing::AssertionSuccess();
}

TEST_F(SubstitutionUnderAutocast, GivesLibTorchsDtypesForTheOperatorsOfATransformer) {
  const at::Tensor rows = narrow({37, 259});
  const TensorList affine = {rows, at::randn({259}), at::randn({259})};
  const auto linear = [](const TensorList& x) { return torch::nn::functional::linear(x[0], x[1], x[2]); };
  EXPECT_TRUE(is_kernel_in(at::kBFloat16, linear, {rows, at::randn({21, 259}) / 16, at::randn({21})}));
  EXPECT_TRUE(is_kernel_in(at::kBFloat16, linear, {rows.to(at::kFloat), at::randn({21, 259}) / 16, at::randn({21})}));
  EXPECT_TRUE(is_kernel_in(at::kBFloat16, [](const TensorList& x) { return at::gelu(x[0]); }, {rows}));
  EXPECT_TRUE(is_kernel_in(at::kBFloat16, [](const TensorList& x) { return at::tanh(x[0]); }, {rows}));
  EXPECT_TRUE(is_kernel_in(at::kFloat, [](const TensorList& x) { return at::silu(x[0]); }, {rows.to(at::kFloat)}));
  EXPECT_TRUE(
      is_kernel_in(at::kBFloat16, [](const TensorList& x) { return at::layer_norm(x[0], {259}, x[1], x[2]); }, affine));
  EXPECT_TRUE(
      is_kernel_in(at::kBFloat16, [](const TensorList& x) { return at::dropout(x[0].sin(), 1e-15, true); }, {rows}));
  const auto by_head = [](const TensorList& x) {
    return at::scaled_dot_product_attention(x[0], x[1], x[2], {}, 0, true);
  };
  const std::vector<int64_t> heads = {at::get_num_threads(), 3, 19, 24};
  EXPECT_TRUE(is_kernel_in(at::kBFloat16, by_head, {narrow(heads), narrow(heads), at::randn(heads)}, 1));
}

TEST_F(SubstitutionUnderAutocast, GivesThePlainFormsDtypesForFusedLayers) {
  const at::Tensor rows = narrow({36, 48});
  const at::Tensor wide = at::randn({36, 48});
  const at::Tensor weight = at::randn({48});
  const auto add_and_normalize = [](const TensorList& x) {
    return fused::dropout_add_normalize(x[0], x[1], 0, {.weight = x[2]});
  };
  EXPECT_TRUE(is_kernel_in(at::kFloat, add_and_normalize, {rows, wide, weight}));
  EXPECT_TRUE(is_kernel_in(at::kBFloat16, add_and_normalize, {rows, narrow({36, 48}), weight}));
  EXPECT_TRUE(is_kernel_in(at::kFloat,
                           [](const TensorList& x) { return fused::normalize(x[0], {.weight = x[1], .is_rms = true}); },
                           {rows, weight}));
  EXPECT_TRUE(is_kernel_in(at::kBFloat16,
                           [](const TensorList& x) { return fused::gated(x[0], x[1], Activation::Silu); },
                           {rows, narrow({36, 48})}));
  const at::Tensor angles = at::randn({36, 6});
  EXPECT_TRUE(is_kernel_in(
      at::kBFloat16,
      [&](const TensorList& x) { return fused::rotate(x[0].sin(), {.cosines = angles.cos(), .sines = angles.sin()}); },
      {rows}));
  const TokenLayout layout(at::ones({3, 12}, at::kLong));
  const auto attend = [&](const TensorList& x) {
    return fused::attention(x[0], x[1], x[2], {.heads = 4, .layout = layout});
  };
  EXPECT_TRUE(is_kernel_in(at::kBFloat16, attend, {rows, narrow({36, 48}), narrow({36, 48})}, 1));
}

TEST_F(SubstitutionUnderAutocast, ScoresAndRanksWithAnOutputLayerInFloat32) {
  const TensorList layer = {narrow({36, 48}), at::randn({90, 48}) / 7};
  const at::Tensor labels = at::randint(90, {36}, at::kLong);
  EXPECT_TRUE(is_kernel_in(
      at::kFloat, [&](const TensorList& x) { return fused::linear_cross_entropy(x[0], x[1], labels).loss; }, layer));
  const at::Tensor expected = std::get<0>(at::linear(layer[0].to(at::kFloat), layer[1]).topk(5));
  const AutocastScope autocast(at::kCPU, at::kBFloat16);
  EXPECT_TRUE(are_close(fused::linear_top_k(layer[0], layer[1], 5).scores, expected, 1e-5));
}

TEST_F(SubstitutionUnderAutocast, ReadsAndWritesImagesInBfloat16) {
  const at::Tensor images = narrow({3, 19, 9, 11});
  const auto convolve = [](const TensorList& x) { return at::conv2d(x[0], x[1], x[2], 1, 1); };
  for (const at::Tensor& input : {images, images.to(at::kFloat), images.contiguous(at::MemoryFormat::ChannelsLast)}) {
    EXPECT_TRUE(is_kernel_in(at::kBFloat16, convolve, {input, at::randn({21, 19, 3, 3}) / 13, at::randn({21})}));
  }
  const auto normalize = [](const TensorList& x) {
    return at::batch_norm(x[0], x[1], x[2], {}, {}, true, 0, 1e-5, false);
  };
  EXPECT_TRUE(is_kernel_in(at::kBFloat16, normalize, {images, at::randn({19}), at::randn({19})}, 1));
  EXPECT_TRUE(
      is_kernel_in(at::kBFloat16, [](const TensorList& x) { return at::max_pool2d(x[0], 3, 2, 1); }, {images}, 1));
}

TEST_F(SubstitutionUnderAutocast, RoundsAsLibTorchDoes) {
  // With a weight of 0, the output is the bias: two ties, the largest float32, and a NaN whose bits would carry.
  const at::Tensor bias = at::tensor({0x3F808000, 0x3F818000, 0x7F7FFFFF, 0x7FFFFFFF}, at::kInt).view(at::kFloat);
  const fused::SubstitutionScope substitution(true);
  const AutocastScope autocast(at::kCPU, at::kBFloat16);
  const at::Tensor output =
      at::batch_norm(narrow({2, 4, 5}), at::zeros({4}).requires_grad_(), bias, {}, {}, true, 0, 1e-5, false);
  ASSERT_TRUE(reached_kernels(output));
  EXPECT_TRUE(output.allclose(bias.to(at::kBFloat16).unsqueeze(1), 0, 0, /*equal_nan=*/true));
}

TEST_F(SubstitutionUnderAutocast, LeavesLargeProductsAndFloat16ToLibTorch) {
  const fused::SubstitutionScope substitution(true);
  const auto reaches = [](at::ScalarType dtype, int64_t size) {
    const AutocastScope autocast(at::kCPU, dtype);
    const at::Tensor square = at::ones({size, size}).requires_grad_();
    return reached_kernels(at::linear(square, square));
  };
  EXPECT_TRUE(reaches(at::kBFloat16, 64));
  EXPECT_FALSE(reaches(at::kBFloat16, 256));
  EXPECT_FALSE(reaches(at::kHalf, 64));
}

}  // namespace
}  // namespace stoker::test
