#include "models/tiny_t5.h"
#include "support/mock_device.h"
#include "support/ranks.h"

namespace stoker::test {
namespace {

using models::T5;
using models::T5Config;

TensorDict t5_gradients(T5 t5, const Batch& batch) {
  t5->zero_grad();
  t5->forward(batch).loss.backward();
  TensorDict gradients;
  for (const auto& parameter : t5->named_parameters()) {
    gradients.set(parameter.key(), parameter.value().grad().cpu().clone());
  }
  return gradients;
}

/// Its parameter is whether the model is of version 1.1.
class T5OfEachKind : public ::testing::TestWithParam<bool> {
 protected:
  /// Follows a search that repeats, reorders and drops rows, and compares each step with a whole pass.
  void expect_cached_steps_to_match() {
    const std::vector<std::vector<int64_t>> choices = {{0, 1},    {0, 0, 1, 1}, {1, 0, 3, 3}, {0, 1, 2, 3},
                                                       {3, 0, 2}, {0, 1},       {1},          {0}};
    const Batch batch = padded_tokens();
    const std::unique_ptr<Decoder> decoder = t5->start_decoding(batch);
    at::Tensor sources = at::arange(2);
    at::Tensor written = at::zeros({2, 1}, at::kLong);
    for (const std::vector<int64_t>& choice : choices) {
      const ModelOutput whole = t5->forward({{"input_ids", batch["input_ids"].index_select(0, sources)},
                                             {"attention_mask", batch["attention_mask"].index_select(0, sources)},
                                             {"decoder_input_ids", written}});
      ASSERT_TRUE(are_close(decoder->next_logits(), whole.predictions.select(1, -1), 1e-4)) << written;
      const at::Tensor rows = at::tensor(choice);
      const at::Tensor tokens = at::randint(20, {rows.size(0)}, at::kLong);
      decoder->advance(rows, tokens);
      sources = sources.index_select(0, rows);
      written = at::cat({written.index_select(0, rows), tokens.unsqueeze(1)}, 1);
    }
  }

  T5 t5 = tiny_t5(GetParam());
};

INSTANTIATE_TEST_SUITE_P(Models, T5OfEachKind, ::testing::Bool(),
                         [](const auto& each) { return each.param ? "Gated" : "Original"; });

TEST_P(T5OfEachKind, ShiftsLabelsAndSkipsWhatFollowsTheLast) {
  const ModelOutput output = t5->forward(labelled_pairs());
  Batch shifted = padded_tokens();
  shifted.set("decoder_input_ids", torch::tensor({{0, 4, 0, 11}, {0, 8, 1, 0}}));
  const at::Tensor everywhere = t5->forward(shifted).predictions;
  const at::Tensor needed = torch::tensor({{1, 1, 1, 1}, {1, 1, 0, 0}}).unsqueeze(2);
  EXPECT_TRUE(are_close(output.predictions, everywhere * needed, 1e-5));
  EXPECT_TRUE(are_close(output.loss, cross_entropy(everywhere, labelled_pairs()["labels"]).loss, 1e-5));
  EXPECT_TRUE(are_close(output.labels, labelled_pairs()["labels"]));
  EXPECT_EQ(output.num_items.value_or(0), 5);
}

TEST_P(T5OfEachKind, GivesARowTheSameAloneAndPaddedOnEitherSide) {
  const Batch alone = {{"input_ids", torch::tensor({{2, 9, 3}})}, {"labels", torch::tensor({{8, 1}})}};
  const at::Tensor expected = t5->forward(alone).predictions[0];
  const GenerationOptions search{.max_new_tokens = 6, .num_beams = 3, .eos_token_id = -1};
  const Generated generated = generate(*t5, alone, search);
  for (const int64_t shift : {0, 2}) {
    const Batch batch = labelled_pairs();
    for (const char* name : {"input_ids", "attention_mask"}) {
      batch[name][1].copy_(batch[name][1].roll(shift));
    }
    EXPECT_TRUE(are_close(t5->forward(batch).predictions[1].slice(0, 0, 2), expected, 1e-4));
    const Generated beside = generate(*t5, batch, search);
    EXPECT_TRUE(are_close(beside.tokens[1], generated.tokens[0]));
    EXPECT_TRUE(are_close(beside.scores[1], generated.scores[0], 1e-4));
  }
}

TEST_P(T5OfEachKind, DecodesFromItsCacheAsInAWholePass) {
  expect_cached_steps_to_match();
}

TEST_P(T5OfEachKind, DecodesThroughAdaptersFactorsAndHooks) {
  const at::Tensor plain = t5_logits(t5);
  compress_svd(*t5, {.targets = {"feed_forward"}, .rank = 3});
  EXPECT_EQ(add_lora(*t5, {.targets = {"q", "v", "shared"}, .rank = 2}).size(), 11);
  EXPECT_THAT(add_bottleneck(*t5, {.targets = {"block.1:cross_attention"}, .rank = 2}),
              ElementsAre("decoder.block.1.layer.1.EncDecAttention.o"));
  for (const at::Tensor& parameter : t5->parameters()) {
    parameter.detach().add_(at::randn_like(parameter), parameter.requires_grad() ? 0.1 : 0);
  }
  const HookHandle hook = add_hook(*t5, "decoder.block.0.hook_output", [](at::Tensor& rows) { rows = rows.tanh(); });
  EXPECT_FALSE(are_close(t5_logits(t5), plain, 0.01));
  expect_cached_steps_to_match();
}

TEST_P(T5OfEachKind, RecomputesToTheSameGradientsUnderDropoutAndAutocast) {
  t5->train();
  for (const auto dtype : {std::optional<at::ScalarType>(), std::optional(at::kBFloat16)}) {
    const AutocastScope autocast(at::kCPU, dtype);
    set_seed(5);
    const TensorDict plain = t5_gradients(t5, labelled_pairs());
    const GradientCheckpointingScope checkpointing;
    set_seed(5);
    EXPECT_TRUE(are_close(t5_gradients(t5, labelled_pairs()), plain, 1e-5));
    EXPECT_TRUE(checkpointing.was_used());
    for (const auto& [name, gradient] : plain) {
      EXPECT_GT(gradient.norm().item<double>(), 0) << name;
    }
  }
}

TEST_P(T5OfEachKind, ComputesAndGeneratesNearlyTheSameInBfloat16) {
  const at::Tensor expected = t5_logits(t5);
  const AutocastScope autocast(at::kCPU, at::kBFloat16);
  const double tolerance = 0.05 * expected.abs().max().item<double>();
  EXPECT_TRUE(are_close(t5_logits(t5).to(at::kFloat), expected, tolerance));
  const at::Tensor first = t5->start_decoding(padded_tokens())->next_logits();
  EXPECT_TRUE(are_close(first.to(at::kFloat), expected.select(1, 0), tolerance));
  EXPECT_EQ(generate(*t5, padded_tokens(), {.max_new_tokens = 4, .num_beams = 2, .eos_token_id = -1}).tokens.size(1),
            4);
}

TEST(T5Model, LearnsToReverseItsInputFromScratch) {
  set_seed(0);
  const T5 t5(T5Config{
      .vocab_size = 6, .d_model = 32, .d_kv = 8, .d_ff = 32, .num_layers = 1, .num_heads = 4, .dropout_rate = 0});
  const at::Tensor ids = at::combinations(at::arange(2, 6));
  const at::Tensor labels = at::constant_pad_nd(ids.flip(1), {0, 1}, 1);
  const Batch pairs = {{"input_ids", at::constant_pad_nd(ids, {0, 1}, 1)}, {"labels", labels}};
  Trainer({.model = from_module(t5),
           .args = quiet_args({{"max_steps", 100}, {"learning_rate", 0.01}}),
           .train_dataset = tensor_dataset(pairs)})
      .train();
  EXPECT_TRUE(are_close(generate(*t5.ptr(), pairs).tokens, labels));
}

TEST(T5Model, StartsFromTheDeviationsThatTransformersUses) {
  set_seed(0);
  const auto weights = T5(T5Config{.vocab_size = 50,
                                   .d_model = 64,
                                   .d_kv = 4,
                                   .d_ff = 100,
                                   .num_layers = 1,
                                   .num_heads = 36,
                                   .initializer_factor = 2})
                           ->named_parameters();
  for (const auto& [layer, deviation] :
       std::map<std::string, double>{{"0.SelfAttention.q", 2.0 / 16},
                                     {"0.SelfAttention.k", 2.0 / 8},
                                     {"0.SelfAttention.relative_attention_bias", 2.0 / 8},
                                     {"1.EncDecAttention.o", 2.0 / 12},
                                     {"2.DenseReluDense.wi", 2.0 / 8},
                                     {"2.DenseReluDense.wo", 2.0 / 10}}) {
    EXPECT_NEAR(weights["decoder.block.0.layer." + layer + ".weight"].std().item<double>() / deviation, 1, 0.1)
        << layer;
  }
  EXPECT_NEAR(weights["shared.weight"].std().item<double>(), 2, 0.1);
  EXPECT_TRUE(are_close(weights["encoder.final_layer_norm.weight"], at::full({64}, 2.0)));
}

TEST(T5Model, HasAFiniteLossWithNoLabelOrNoInput) {
  const Batch batch = labelled_pairs();
  batch["attention_mask"][1].zero_();
  for (const auto& [name, gradient] : t5_gradients(tiny_t5(), batch)) {
    EXPECT_TRUE(gradient.isfinite().all().item<bool>()) << name;
  }
  batch["labels"].fill_(kIgnoreIndex);
  const ModelOutput output = tiny_t5()->forward(batch);
  EXPECT_EQ(output.loss.item<double>(), 0);
  EXPECT_EQ(output.num_items.value_or(1), 0);
}

TEST(T5Model, NamesWhatIsWrongWithABatch) {
  const auto refuses = [](const char* name, const at::Tensor& field, std::initializer_list<std::string_view> parts) {
    Batch batch = labelled_pairs();
    batch.set(name, field);
    return fails<DataError>([&] { tiny_t5()->forward(batch); }, parts);
  };
  EXPECT_TRUE(refuses("input_ids", at::ones({2, 5}), {"input_ids", "integers", "float32[2, 5]"}));
  EXPECT_TRUE(refuses("input_ids", at::full({2, 5}, 20, at::kLong), {"0 to 19", "input_ids hold 20"}));
  EXPECT_TRUE(refuses("labels", at::full({2, 4}, -1, at::kLong), {"labels hold -1"}));
  EXPECT_TRUE(refuses("labels", at::ones({2, 0}, at::kLong), {"labels", "not empty"}));
  EXPECT_TRUE(refuses("labels", at::ones({3, 4}, at::kLong), {"a row of labels", "[3, 4]"}));
  EXPECT_TRUE(refuses("attention_mask", at::ones({2, 4}), {"attention_mask", "[2, 5]", "[2, 4]"}));
  EXPECT_TRUE(refuses("decoder_input_ids", at::ones({2, 3}, at::kLong), {"labels in the shape of decoder_input_ids"}));
  EXPECT_TRUE(refuses("decoder_attention_mask", at::ones({2, 5}), {"decoder_attention_mask", "[2, 4]"}));
  EXPECT_TRUE(fails<DataError>([] { tiny_t5()->forward(padded_tokens()); }, {"labels", "predict_with_generate"}));
}

TEST(T5Model, NamesWhatIsWrongWithAConfiguration) {
  const auto refuses = [](const T5Config& config, std::initializer_list<std::string_view> parts) {
    return fails<ArgumentError>([&] { const T5 t5(config); }, parts);
  };
  EXPECT_TRUE(refuses({.d_kv = 0}, {"d_kv", "0"}));
  EXPECT_TRUE(refuses({.relative_attention_max_distance = 16}, {"relative_attention_max_distance", "16"}));
  EXPECT_TRUE(refuses({.feed_forward_proj = "gated-tanh"}, {"feed_forward_proj", "'tanh'", "relu"}));
  EXPECT_TRUE(refuses({.vocab_size = 9, .eos_token_id = 9}, {"eos_token_id", "9"}));
}

TEST(T5Model, GivesTheSameOnAnAcceleratorAndDoesNotWaitForIt) {
  if (!is_rank_of(1)) {
    return;
  }
  const MockDevice& mock = install_mock_device();
  T5 t5 = tiny_t5();
  const TensorDict gradients = t5_gradients(t5, labelled_pairs());
  const GenerationOptions search{.max_new_tokens = 5, .num_beams = 2};
  const Generated generated = generate(*t5, padded_tokens(), search);
  t5->zero_grad();
  t5->to(select_device());
  const Batch batch = send_to_device(labelled_pairs(), select_device());
  const int64_t waits = mock.waits;
  t5->forward(batch).loss.backward();
  EXPECT_EQ(mock.waits, waits);
  EXPECT_TRUE(are_close(t5_gradients(t5, batch), gradients, 1e-4));
  EXPECT_TRUE(are_close(generate(*t5, batch, search).tokens, generated.tokens));
}

}  // namespace
}  // namespace stoker::test
