#include <functional>

#include "kernels/plain.h"
#include "support/tensor_memory.h"
#include "support/testing.h"

namespace stoker::test {
namespace {

using Forward = std::function<at::Tensor()>;

/// Compares the bytes that the result and its graph hold. A few scalars more do not count.
::testing::AssertionResult is_as_lean(const Forward& own, const Forward& stock) {
  const auto held = [](const Forward& forward) {
    const TensorMemory memory;
    const at::Tensor result = forward();
    return memory.held();
  };
  const int64_t by_own = held(own);
  const int64_t by_stock = held(stock);
  return by_own <= by_stock + 64 ? ::testing::AssertionSuccess()
                                 : ::testing::AssertionFailure() << by_own << " bytes against " << by_stock;
}

at::Tensor trainable(at::IntArrayRef shape) {
  return torch::randn(shape).requires_grad_();
}

/// These are what a processor without kernels runs. In float64, every processor does.
class FusedPlainForms : public ::testing::Test {
 protected:
  static at::Tensor wide(at::IntArrayRef shape) { return torch::randn(shape, at::kDouble).requires_grad_(); }

  at::Tensor x_ = wide({256, 64});
  at::Tensor weight_ = wide({64, 64});
  at::Tensor gain_ = wide({64});
};

TEST_F(FusedPlainForms, HoldNoMoreMemoryThanStockLayers) {
  EXPECT_TRUE(is_as_lean([&] { return fused::linear(x_, weight_, gain_, Activation::Relu); },
                         [&] { return at::linear(x_, weight_, gain_).relu(); }));
  EXPECT_TRUE(is_as_lean([&] { return fused::linear(x_, weight_, gain_, Activation::Gelu); },
                         [&] { return at::gelu(at::linear(x_, weight_, gain_)); }));
  EXPECT_TRUE(is_as_lean([&] { return fused::dropout_add_normalize(x_, x_, 0.1, {gain_, gain_}); },
                         [&] { return at::layer_norm(at::dropout(x_, 0.1, true) + x_, {64}, gain_, gain_); }));
  EXPECT_TRUE(is_as_lean([&] { return fused::normalize(x_, {.weight = gain_, .is_rms = true}); },
                         [&] { return at::rms_norm(x_, {64}, gain_, 1e-5); }));
}

TEST_F(FusedPlainForms, HoldNoMoreMemoryThanStockAttention) {
  at::Tensor mask = at::ones({4, 64}, at::kBool);
  for (const int64_t padding : {0, 1, 32}) {
    for (const double dropout : {0.0, 0.1}) {
      mask.slice(1, 64 - padding).fill_(false);
      const TokenLayout layout(mask);
      // The projections count too, since packing changes what they hold.
      const auto own = [&] {
        const at::Tensor tokens = layout.pack(x_.view({4, 64, 64}));
        const auto project = [&] { return fused::linear(tokens, weight_); };
        const fused::AttentionOptions options{.heads = 4, .layout = layout, .dropout = dropout};
        return fused::linear(fused::attention(project(), project(), project(), options), weight_);
      };
      const auto stock = [&] {
        const at::Tensor tokens = x_.view({4, 64, 64}).clone();
        const auto project = [&] { return at::linear(tokens, weight_).unflatten(2, {4, 16}).transpose(1, 2); };
        const at::Tensor mixed =
            at::scaled_dot_product_attention(project(), project(), project(), mask.view({4, 1, 1, 64}), dropout);
        return at::linear(mixed.transpose(1, 2).flatten(2), weight_);
      };
      EXPECT_TRUE(is_as_lean(own, stock)) << padding << " padded, dropout " << dropout;
    }
  }
}

TEST_F(FusedPlainForms, GivePackedAttentionTheGradientsOfPaddedAttention) {
  const at::Tensor columns = at::arange(8).unsqueeze(0);
  const TokenLayout queries(columns < at::tensor({8, 3, 5}).unsqueeze(1));
  const TokenLayout keys(columns >= at::tensor({0, 8, 2}).unsqueeze(1));  // Some queries see no key.
  for (const TokenLayout& key_layout : {queries, keys, TokenLayout(3, 8)}) {
    for (const bool is_causal : {false, true}) {
      const fused::AttentionOptions options{
          .heads = 2, .layout = queries, .key_layout = key_layout, .is_causal = is_causal};
      const std::vector<at::Tensor> inputs = {wide({16, 6}), wide({6, key_layout.num_tokens()}).t(),
                                              wide({key_layout.num_tokens(), 6})};
      const at::Tensor own = fused::attention(inputs[0], inputs[1], inputs[2], options);
      const at::Tensor expected = fused::plain::attention(inputs[0], inputs[1], inputs[2], options);
      EXPECT_TRUE(are_close(own, expected, 1e-12));
      const at::Tensor given = at::randn_like(own);
      EXPECT_TRUE(are_close(at::cat(torch::autograd::grad({own}, inputs, {given})),
                            at::cat(torch::autograd::grad({expected}, inputs, {given})), 1e-12));
    }
  }
}

TEST(FusedLinearLoss, HoldsAFractionOfLargeLogitsOnEveryProcessor) {
  const at::Tensor hidden = trainable({2400, 4});
  const at::Tensor weight = trainable({8001, 4});
  const at::Tensor labels = torch::randint(8001, {2400});
  labels.slice(0, 0, 100).fill_(kIgnoreIndex);
  const TensorMemory memory;
  const at::Tensor loss = fused::linear_cross_entropy(hidden, weight, labels).loss;
  EXPECT_LT(memory.held(), 2400 * 8001 / 10);
  const at::Tensor expected = at::cross_entropy_loss(at::linear(hidden, weight), labels);
  EXPECT_TRUE(are_close(loss, expected, 1e-4));
  EXPECT_TRUE(
      are_close(torch::autograd::grad({loss}, {weight})[0], torch::autograd::grad({expected}, {weight})[0], 1e-6));
}

}  // namespace
}  // namespace stoker::test
