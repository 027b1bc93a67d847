#include "models/tiny_models.h"

namespace stoker::test {
namespace {

/// Trains with dropout, and counts the times that attention is computed.
template <class Holder>
std::pair<TensorDict, int> train_counting_attention(const Holder& model, const at::Tensor& labels, JsonObject changes) {
  static int runs = 0;
  runs = 0;
  const at::CallbackHandle counter = at::addThreadLocalCallback(
      at::RecordFunctionCallback([](const at::RecordFunction& call) -> std::unique_ptr<at::ObserverContext> {
        runs += std::string_view(call.name()) == "stoker::attention" ? 1 : 0;
        return nullptr;
      }));
  Batch batch = padded_tokens();
  batch.set("labels", labels);
  changes.update({{"max_steps", 3}, {"learning_rate", 0.01}});
  Trainer trainer({.model = from_module(model), .args = quiet_args(changes), .train_dataset = tensor_dataset(batch)});
  trainer.train();
  at::removeCallback(counter);
  return {copy_state_dict(trainer.model()), runs};
}

template <class Make>
void expect_recomputed_to_the_same_weights(const Make& make, const at::Tensor& labels) {
  for (const bool bf16 : {false, true}) {
    const auto [plain, plain_runs] = train_counting_attention(make(), labels, {{"bf16", bf16}});
    const auto [again, runs] =
        train_counting_attention(make(), labels, {{"bf16", bf16}, {"gradient_checkpointing", true}});
    EXPECT_GT(plain_runs, 0);
    EXPECT_EQ(runs, 2 * plain_runs);
    EXPECT_TRUE(are_close(again, plain)) << bf16;
  }
}

TEST(BundledModels, RecomputeTheirBlocksToTheSameWeights) {
  expect_recomputed_to_the_same_weights(tiny_gpt2, padded_tokens()["input_ids"]);
  expect_recomputed_to_the_same_weights([] { return tiny_bert(); }, torch::tensor({0, 2}));
  const auto with_lora = [] {
    auto bert = tiny_bert();
    add_lora(*bert, {.rank = 2, .dropout = 0.1});
    return bert;
  };
  expect_recomputed_to_the_same_weights(with_lora, torch::tensor({0, 2}));
}

}  // namespace
}  // namespace stoker::test
