#include <stoker/nn/linear.h>

#include "support/models.h"

namespace stoker::test {
namespace {

TEST(LinearLayer, StartsAndComputesAsTheStockOneDoes) {
  set_seed(1);
  torch::nn::Linear stock(5, 3);
  set_seed(1);
  Linear own(5, 3);
  const at::Tensor x = at::randn({2, 4, 5});
  EXPECT_TRUE(are_close(state_dict(*from_module(own)), state_dict(*from_module(stock)), 1e-7));
  EXPECT_TRUE(are_close(own(x), stock(x), 1e-6));

  Linear conv1d(5, 3, {.bias = false, .transposed = true, .init_std = 0.02});
  EXPECT_THAT(conv1d->named_parameters().keys(), ElementsAre("weight"));
  EXPECT_TRUE(are_close(conv1d(x), x.matmul(conv1d->weight), 1e-7));
  EXPECT_TRUE(fails<ArgumentError>([] { Linear(0, 3); }, {"in_features", "0"}));
}

TEST(EmbeddingLayer, LooksUpAndProjects) {
  Embedding table(6, 4, {.padding_idx = 0, .tied_output = "head"});
  const at::Tensor rows = table(at::arange(3));
  EXPECT_TRUE(are_close(rows, table->weight.slice(0, 0, 3)));
  EXPECT_TRUE(are_close(rows[0], at::zeros({4})));
  EXPECT_TRUE(are_close(table->project(rows), rows.matmul(table->weight.t()), 1e-6));
  rows.sum().backward();
  EXPECT_THAT(to_vector(table->weight.grad().select(1, 0).to(at::kLong)), ElementsAre(0, 1, 1, 0, 0, 0));
  EXPECT_TRUE(fails<ModelError>([&] { Embedding(6, 4)->project(rows); }, {"tied_output"}));
  EXPECT_TRUE(fails<ArgumentError>([] { Embedding(6, 4, {.padding_idx = 6}); }, {"padding_idx"}));
}

}  // namespace
}  // namespace stoker::test
