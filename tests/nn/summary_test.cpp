#include "support/models.h"

namespace stoker::test {
namespace {

std::shared_ptr<Model> tied_and_frozen_model() {
  namespace nn = torch::nn;
  const nn::Embedding tokens(1000, 8);
  const nn::Linear head(nn::LinearOptions(8, 1000).bias(false));
  head->weight.set_data(tokens->weight);
  const nn::LayerNorm norm(nn::LayerNormOptions({8}));
  norm->bias.requires_grad_(false);
  const auto net = std::make_shared<nn::Module>();
  net->register_parameter("scale", torch::ones({3}));
  net->register_module("tokens", tokens);
  net->register_module("block", nn::Sequential(nn::Linear(8, 8), nn::ReLU(), norm));
  net->register_module("head", head);
  return from_module(net);
}

TEST(Summary, CountsEachModulesParametersAndTiedOnesOnce) {
  EXPECT_EQ(summarize(*tied_and_frozen_model()),
            "Module   Type        Parameters   Trainable\n"
            "scale                         3           3\n"
            "tokens   Embedding        8,000       8,000\n"
            "block.0  Linear              72          72\n"
            "block.2  LayerNorm           16           8\n"
            "head     Linear               0           0\n"
            "Total    0.03236 MB       8,091       8,083");
}

TEST(Summary, GoesOnlyAsDeepAsItsRowsAllow) {
  const std::shared_ptr<Model> model = tied_and_frozen_model();
  EXPECT_THAT(summarize(*model, {.max_rows = 4}), HasSubstr("block   Sequential          88          80\n"));
  EXPECT_TRUE(mentions(summarize(*model, {.max_rows = 1}), {"and 3 more", "8,091"}));
  EXPECT_THAT(summarize(LineModel()), HasSubstr("8e-06 MB"));
}

}  // namespace
}  // namespace stoker::test
