#include "models/tiny_t5.h"

namespace stoker::test {
namespace {

template <class Holder>
void expect_same_training_without_logits(const Holder& model, const Batch& batch) {
  const auto loss_and_gradients = [&](bool without) {
    torch::manual_seed(0);
    model.ptr()->set_trains_without_logits(without);
    model.ptr()->train();
    model.ptr()->zero_grad();
    const ModelOutput output = model.ptr()->forward(batch);
    EXPECT_EQ(output.predictions.defined(), !without);
    output.loss.backward();
    TensorDict found = {{"loss", output.loss}, {"items", torch::tensor(output.num_items.value_or(0))}};
    for (const auto& named : model->named_parameters()) {
      if (named.value().grad().defined()) {
        found.set(named.key(), named.value().grad().clone());
      }
    }
    return found;
  };
  const TensorDict usual = loss_and_gradients(false);
  EXPECT_TRUE(are_close(loss_and_gradients(true), usual, 1e-5));
  model.ptr()->eval();
  EXPECT_TRUE(model.ptr()->forward(batch).predictions.defined());
}

TEST(BundledModels, TrainTheSameWithoutLogits) {
  Batch tokens = padded_tokens();
  tokens.set("labels", tokens["input_ids"].masked_fill(tokens["attention_mask"].eq(0), kIgnoreIndex));
  expect_same_training_without_logits(tiny_gpt2(), tokens);
  expect_same_training_without_logits(tiny_t5(), labelled_pairs());
  const models::T5 with_own_head = tiny_t5(/*is_version_1_1=*/true);
  expect_same_training_without_logits(with_own_head, labelled_pairs());
  add_lora(*with_own_head.ptr(), {.targets = {"lm_head"}, .rank = 2});
  expect_same_training_without_logits(with_own_head, labelled_pairs());
}

}  // namespace
}  // namespace stoker::test
