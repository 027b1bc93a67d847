#include "torch_compat/inline_backward.h"

#include "nn/plain_form.h"
#include "support/models.h"

namespace stoker::test {
namespace {

bool runs_inline(const at::Tensor& loss) {
  return backward_inline(loss, at::full({}, 0.5));
}

struct Negation : torch::autograd::Function<Negation> {
  static at::Tensor forward(torch::autograd::AutogradContext* /*context*/, const at::Tensor& input) { return -input; }
  static TensorList backward(torch::autograd::AutogradContext* /*context*/, const TensorList& given) {
    return {-given[0]};
  }
};

TEST(InlineBackward, GivesTheEnginesBitsWithBroadcastsCastsSharedValuesAndSparseGradients) {
  const auto gradients = [](bool is_inline) {
    set_seed(0);
    const at::Tensor table = at::randn({9, 4}).requires_grad_();
    const at::Tensor shift = at::randn({4}, at::kDouble).requires_grad_();
    for (int pass = 0; pass < 2; ++pass) {
      const at::Tensor rows = at::embedding(table, at::tensor({1, 5, 1}), -1, false, /*sparse=*/true) + shift;
      const TensorList halves = rows.tanh().chunk(2, 1);
      const at::Tensor loss = (halves[1].exp().sum() + (rows * rows.sin()).mean() + table.norm()).to(at::kFloat);
      if (is_inline) {
        EXPECT_TRUE(runs_inline(loss));
      } else {
        loss.backward(at::full({}, 0.5));
      }
    }
    return TensorDict{{"table", table.grad()}, {"shift", shift.grad()}};
  };
  EXPECT_TRUE(are_close(gradients(true), gradients(false), 0));
}

TEST(InlineBackward, GivesEachLeafAGradientOfItsOwnInItsLayout) {
  const at::Tensor first = at::ones({2, 3}).requires_grad_();
  const at::Tensor second = at::ones({2, 3}).requires_grad_();
  const at::Tensor transposed = at::ones({3, 2}).t().requires_grad_();
  EXPECT_TRUE(runs_inline((first + second + transposed).exp().sum()));
  EXPECT_FALSE(first.grad().is_alias_of(second.grad()));
  EXPECT_TRUE(first.grad().equal(second.grad()));
  EXPECT_EQ(transposed.grad().strides(), transposed.strides());
}

TEST(InlineBackward, FreesTheGraphAndNoticesChangesInPlace) {
  const at::Tensor weight = at::ones({3}).requires_grad_();
  const at::Tensor loss = weight.exp().sum();
  EXPECT_TRUE(runs_inline(loss));
  EXPECT_TRUE(fails<c10::Error>([&] { runs_inline(loss); }, {"a second time"}));
  const at::Tensor saved = weight.exp();
  const at::Tensor stale = saved.sum();
  saved.detach().add_(1);
  EXPECT_TRUE(fails<c10::Error>([&] { runs_inline(stale); }, {"inplace operation"}));
  EXPECT_FALSE(in_inline_backward());
}

TEST(InlineBackward, LeavesHooksCustomFunctionsAndLargeGraphsToTheEngine) {
  const at::Tensor weight = at::ones({3}).requires_grad_();
  EXPECT_FALSE(runs_inline(Negation::apply(weight).sum()));
  at::Tensor hidden = weight.exp();
  hidden.retain_grad();
  EXPECT_FALSE(runs_inline(hidden.sum()));
  hidden = weight;
  for (int layer = 0; layer < 200; ++layer) {
    hidden = hidden.sin();
  }
  EXPECT_FALSE(runs_inline(hidden.sum()));
  weight.register_hook([](const at::Tensor& /*gradient*/) {});
  EXPECT_FALSE(runs_inline(weight.sum()));
  EXPECT_FALSE(weight.grad().defined());
}

}  // namespace
}  // namespace stoker::test
