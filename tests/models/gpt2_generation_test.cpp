#include "models/tiny_models.h"
#include "support/mock_device.h"
#include "support/ranks.h"
#include "support/toy_generative.h"

namespace stoker::test {
namespace {

/// With weights large enough that every token and position counts.
models::Gpt2 talkative_gpt2() {
  return scrambled<models::Gpt2>(models::Gpt2Config{
      .vocab_size = 20, .n_positions = 8, .n_embd = 16, .n_layer = 2, .n_head = 2, .initializer_range = 0.5});
}

/// 0 is padding.
Batch prompts(const at::Tensor& ids) {
  return {{"input_ids", ids}, {"attention_mask", ids.ne(0)}};
}

TEST(Gpt2Generation, FollowsTheForwardPassPastItsContextWithoutDropout) {
  models::Gpt2 gpt = talkative_gpt2();
  const at::Tensor ids = torch::tensor({{3, 4, 5, 6, 7}, {9, 2, 0, 0, 0}});
  for (const int64_t beams : {1, 3}) {
    gpt->train();
    const Generated result =
        generate(*gpt, prompts(ids), {.max_new_tokens = 10, .num_beams = beams, .length_penalty = 0.0});
    EXPECT_TRUE(gpt->is_training());
    gpt->eval();
    for (int64_t row = 0; row < 2; ++row) {
      Tokens sequence = to_vector(ids[row].masked_select(ids[row].ne(0)));
      double score = 0;
      for (const int64_t token : row_of(result, row)) {
        const at::Tensor window = at::tensor(sequence).slice(0, -8).unsqueeze(0);
        const at::Tensor next = gpt->forward({{"input_ids", window}}).predictions[0][-1].log_softmax(0);
        EXPECT_TRUE(beams > 1 || token == next.argmax().item<int64_t>());
        score += next[token].item<double>();
        sequence.push_back(token);
      }
      EXPECT_NEAR(result.scores[row].item<double>(), score, 1e-4);
    }
  }
}

TEST(Gpt2Generation, APromptGivesTheSameTokensAndScoreAloneAndBesideALongerOne) {
  models::Gpt2 gpt = talkative_gpt2();
  const GenerationOptions options{.max_length = 8, .num_beams = 4, .eos_token_id = 11, .repetition_penalty = 1.2};
  const Generated alone = generate(*gpt, {{"input_ids", torch::tensor({{9, 2}})}}, options);
  for (const at::Tensor& own : {torch::tensor({0, 0, 0, 9, 2}), torch::tensor({9, 2, 0, 0, 0})}) {
    const Generated beside = generate(*gpt, prompts(at::stack({torch::tensor({3, 4, 5, 6, 7}), own})), options);
    EXPECT_EQ(row_of(beside, 1), row_of(alone, 0));
    EXPECT_TRUE(are_close(beside.scores[1], alone.scores[0], 1e-5));
    EXPECT_GT(beside.lengths[1].item<int64_t>(), beside.lengths[0].item<int64_t>());
  }
}

TEST(Gpt2Generation, KeepsItsEndTokenWhenSaved) {
  for (const std::optional<int64_t> end : {std::optional<int64_t>(), {7}, {50256}}) {
    const TempFolder folder;
    models::Gpt2Config config = tiny_gpt2()->config();
    config.eos_token_id = end;
    models::Gpt2(config)->save_pretrained(folder.path());
    EXPECT_EQ(models::Gpt2::from_pretrained(folder.path())->generation_defaults().eos_token_id,
              end == 7 ? end : std::nullopt);
  }
}

TEST(Gpt2Generation, NamesPromptsThatItCannotExtend) {
  models::Gpt2 gpt = talkative_gpt2();
  EXPECT_TRUE(
      fails<DataError>([&] { generate(*gpt, prompts(torch::tensor({{1, 2}, {0, 0}}))); }, {"row 1", "padding"}));
  EXPECT_TRUE(fails<ArgumentError>([&] { generate(*gpt, padded_tokens(), {.max_length = 5}); },
                                   {"max_length is 5", "max_new_tokens"}));
}

TEST(Gpt2Generation, WaitsOnceMoreForEachTokenOnAMockAccelerator) {
  if (!is_rank_of(1)) {
    return;
  }
  const MockDevice& mock = install_mock_device();
  models::Gpt2 gpt = talkative_gpt2();
  const at::Tensor ids = torch::tensor({{3, 4, 5}, {9, 0, 0}});
  const Generated expected = generate(*gpt, prompts(ids), {.max_new_tokens = 7, .num_beams = 2});
  from_module(gpt)->to({.device = select_device()});
  const Batch batch = prompts(ids.to(select_device()));
  const int64_t start = mock.waits;
  generate(*gpt, batch, {.max_new_tokens = 1, .num_beams = 2});
  const int64_t for_one = mock.waits - start;
  EXPECT_TRUE(are_close(generate(*gpt, batch, {.max_new_tokens = 7, .num_beams = 2}).tokens, expected.tokens));
  EXPECT_EQ(mock.waits - start, (2 * for_one) + 6);
}

}  // namespace
}  // namespace stoker::test
