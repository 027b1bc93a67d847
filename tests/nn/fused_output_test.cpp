#include "nn/plain_form.h"

namespace stoker::test {
namespace {

TEST(CrossEntropyKernel, AgreesWithItsPlainFormAtAwkwardSizes) {
  torch::manual_seed(0);
  for (const auto& [rows, classes] : {std::pair<int64_t, int64_t>{2, 1}, {7, 10}, {130, 301}}) {
    const at::Tensor labels = torch::randint(classes, {rows}, at::kLong);
    labels.slice(0, 1, rows, 5).fill_(kIgnoreIndex);
    for (const double smoothing : {0.0, 0.2}) {
      const FusedFunction loss = [&](const TensorList& x) {
        return cross_entropy(x[0].t(), labels, {.label_smoothing = smoothing}).loss * -30;
      };
      for (const int order : {1, 2}) {
        EXPECT_TRUE(agrees_with_plain_form(loss, {torch::randn({classes, rows}) * 4}, order)) << rows;
      }
    }
  }
}

TEST(LinearCrossEntropy, AgreesWithTheLossOfAllLogits) {
  torch::manual_seed(0);
  // The last size takes several chunks, both on the kernels and in the plain form.
  std::vector<std::array<int64_t, 3>> sizes = {{2, 1, 1}, {7, 5, 3}, {50, 33, 129}, {2800, 9, 8001}};
  if (has_cpu_kernels()) {  // On Arm, LibTorch's own float32 GEMM misses the tolerance over so many classes.
    sizes.push_back({450, 9, 40001});
  }
  for (const auto& [rows, width, classes] : sizes) {
    const at::Tensor labels = torch::randint(classes, {rows}, at::kLong);
    labels.slice(0, 1, rows, 5).fill_(kIgnoreIndex);
    const double smoothing = rows > 7 ? 0.1 : 0;
    const FusedFunction chunked = [&](const TensorList& x) {
      const LossValue value =
          fused::linear_cross_entropy(x[0], x[1], labels, {.bias = x[2], .label_smoothing = smoothing});
      EXPECT_EQ(value.num_items.value_or(0), labels.ne(kIgnoreIndex).sum().item<double>());
      return value.loss * 30;
    };
    const FusedFunction whole = [&](const TensorList& x) {
      return cross_entropy(torch::linear(x[0], x[1], x[2]), labels, {.label_smoothing = smoothing}).loss * 30;
    };
    const TensorList inputs = {torch::randn({rows, width}), torch::randn({classes, width}), torch::randn({classes})};
    EXPECT_TRUE(agrees_with(chunked, whole, inputs, rows == 7 ? 2 : 1)) << rows;
    EXPECT_TRUE(agrees_with_plain_form(chunked, inputs)) << rows;
  }
}

TEST(LinearCrossEntropy, IsZeroOverNoLabelsAndRefusesAnUnknownOne) {
  const at::Tensor hidden = torch::ones({2, 3}).requires_grad_();
  const at::Tensor weight = torch::ones({4, 3});
  const LossValue none = fused::linear_cross_entropy(hidden, weight, torch::full({2}, kIgnoreIndex));
  EXPECT_EQ(none.loss.item<double>(), 0);
  EXPECT_EQ(none.num_items.value_or(1), 0);
  EXPECT_ANY_THROW(fused::linear_cross_entropy(hidden, weight, torch::tensor({0, 4})));
  EXPECT_TRUE(fused::linear_cross_entropy(hidden * NAN, weight, torch::tensor({0, 3})).loss.isnan().item<bool>());
}

TEST(LinearTopK, FindsTheBestItemsThatAreNotExcluded) {
  torch::manual_seed(0);
  for (const at::ScalarType dtype : {at::kFloat, at::kDouble}) {
    const at::Tensor hidden = torch::randn({271, 9}, dtype);
    const at::Tensor weight = torch::randn({1003, 9}, dtype);
    const at::Tensor bias = torch::randn({1003}, dtype);
    const at::Tensor all = torch::linear(hidden, weight, bias);
    const at::Tensor seen = std::get<1>(all.topk(6)).slice(1, 0, 6, 2);
    const fused::TopK found = fused::linear_top_k(
        hidden, weight, 10, {.bias = bias, .excluded = torch::constant_pad_nd(seen, {1, 1}, kIgnoreIndex)});
    const at::Tensor allowed = all.scatter(1, seen, -INFINITY);
    EXPECT_TRUE(are_close(found.scores, std::get<0>(allowed.topk(10)), 1e-5));
    EXPECT_TRUE(are_close(found.scores, allowed.gather(1, found.ids), 1e-5));
  }
}

TEST(LinearTopK, LeavesPlacesEmptyWhereNoItemHasAScore) {
  for (const at::ScalarType dtype : {at::kFloat, at::kDouble}) {
    const at::Tensor weight = torch::tensor({{1.0F}, {NAN}, {3.0F}, {2.0F}}).to(dtype);
    const fused::TopK found =
        fused::linear_top_k(torch::ones({1, 1}, dtype), weight, 5, {.excluded = torch::tensor({{3}})});
    EXPECT_THAT(to_vector(found.ids[0]), ElementsAre(2, 0, -1, -1, -1));
  }
}

}  // namespace
}  // namespace stoker::test
