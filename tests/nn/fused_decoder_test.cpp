#include <stoker/nn/fused_attention.h>

#include "kernels/frozen_linear.h"
#include "kernels/gate.h"
#include "kernels/rotary.h"
#include "nn/plain_form.h"

namespace stoker::test {
namespace {

TEST(FusedDecoder, GatesAndRotationsAgreeWithTheirPlainForms) {
  const at::Tensor angles = at::randn({7, 11}) * 3;
  for (const int order : {1, 2}) {
    EXPECT_TRUE(
        agrees_with_plain_form([](const TensorList& in) { return fused::gated(in[0], in[1], Activation::Silu); },
                               {at::randn({300, 133}), at::randn({300, 133})}, order));
    EXPECT_TRUE(agrees_with_plain_form(
        [&](const TensorList& in) { return fused::rotate(in[0], {angles.cos(), angles.sin()}).square(); },
        {at::randn({7, 66})}, order));
  }
}

TEST(FusedDecoder, GroupedAttentionWithAWindowAgreesWithItsPlainForm) {
  const TokenLayout layout(at::arange(50).lt(torch::tensor({{50}, {2}, {41}})));
  for (const int64_t window : {1, 9, 64}) {
    const fused::AttentionOptions options{
        .heads = 6, .layout = layout, .is_causal = true, .key_value_heads = 2, .sliding_window = window};
    EXPECT_TRUE(
        agrees_with_plain_form([&](const TensorList& in) { return fused::attention(in[0], in[1], in[2], options); },
                               {at::randn({93, 60}), at::randn({93, 20}), at::randn({93, 20})}));
  }
}

TEST(FusedDecoder, AFrozenLayerOfAnyDtypeAgreesWithItsWideForm) {
  // The weight is widened in two blocks.
  const at::Tensor weight = at::randn({1100, 1000}) / 30;
  const at::Tensor bias = at::randn({1100});
  for (const fused::FrozenLayer& layer : {fused::FrozenLayer{weight.t().contiguous().t(), {}, bias},
                                          {weight.to(at::kBFloat16)},
                                          {(weight * 500).to(at::kChar), at::rand({1100}) / 500, bias}}) {
    const auto wide = [&](const TensorList& in) {
      const at::Tensor base =
          at::linear(in[0], layer.weight_as(at::kDouble), layer.bias.defined() ? bias.to(at::kDouble) : at::Tensor());
      return in.size() > 1 ? base + (at::linear(at::linear(in[0], in[1]), in[2]) * 0.5) : base;
    };
    const TensorList inputs = {at::randn({2, 5, 1000}), at::randn({3, 1000}) / 30, at::randn({1100, 3})};
    EXPECT_TRUE(
        agrees_with([&](const TensorList& in) { return fused::frozen_linear(in[0], layer); }, wide, {inputs[0]}));
    for (int order = 1; has_cpu_kernels() && order <= 2; ++order) {
      EXPECT_TRUE(agrees_with(
          [&](const TensorList& in) { return fused::frozen_linear_with_lora(in[0], layer, in[1], in[2], 0.5); }, wide,
          inputs, order));
    }
  }
}

}  // namespace
}  // namespace stoker::test
