#include "support/toy_generative.h"

namespace stoker::test {
namespace {

ToyGenerative::Logits fixed_logits(const at::Tensor& logits) {
  return [logits](int64_t /*source*/, const Tokens& /*tokens*/) { return logits; };
}

TEST(Generate, EndsEachRowOnItsOwnAndThenDropsIt) {
  ToyGenerative model(scripted_logits({{5, 2}, {7, 8, 9, 2}, {3}}));
  const Generated result = generate(model, sources({0, 1, 2}), {.max_length = 6, .eos_token_id = 2, .pad_token_id = 0});
  EXPECT_TRUE(are_close(result.tokens, torch::tensor({{5, 2, 0, 0, 0}, {7, 8, 9, 2, 0}, {3, 3, 3, 3, 3}})));
  EXPECT_THAT(to_vector(result.lengths), ElementsAre(2, 4, 5));
  EXPECT_THAT(model.rows_of_steps, ElementsAre(3, 3, 2, 2, 1));
  EXPECT_EQ(generate(model, sources({})).tokens.sizes(), (at::IntArrayRef{0, 0}));
}

TEST(Generate, EitherLimitOfTheCallWinsOverEitherOfTheModel) {
  ToyGenerative model(scripted_logits({{3}}));
  const auto length = [&](const GenerationOptions& options) {
    return generate(model, sources({0}), options).tokens.size(1);
  };
  EXPECT_EQ(length({}), 20);
  EXPECT_EQ(length({.max_length = 3, .max_new_tokens = 7}), 7);
  model.defaults = {.max_new_tokens = 9};
  EXPECT_EQ(length({}), 9);
  EXPECT_EQ(length({.max_length = 3}), 2);
  model.defaults = {.max_length = 3, .eos_token_id = 3};
  EXPECT_EQ(length({.max_new_tokens = 5}), 1);
  EXPECT_EQ(length({.max_new_tokens = 5, .eos_token_id = -1}), 5);
}

/// The best of all sequences of at most 4 of 4 tokens, where 0 ends one.
std::pair<double, Tokens> exhaustive_search(int64_t source, double length_penalty) {
  std::pair<double, Tokens> best(-1e9, {});
  for (std::vector<std::pair<double, Tokens>> open(1); !open.empty();) {
    const auto [score, start] = open.back();
    open.pop_back();
    const at::Tensor next = scrambled_logits(4)(source, start).log_softmax(0);
    for (int64_t token = 0; token < 4; ++token) {
      Tokens tokens = start;
      tokens.push_back(token);
      const double sum = score + next[token].item<double>();
      if (token == 0 || tokens.size() == 4) {
        best = std::max(best, {sum / std::pow(tokens.size(), length_penalty), tokens});
      } else {
        open.emplace_back(sum, tokens);
      }
    }
  }
  return best;
}

TEST(Generate, EnoughBeamsFindWhatAnExhaustiveSearchFinds) {
  ToyGenerative model(scrambled_logits(4));
  const Batch batch = sources({0, 1, 2, 3, 4, 5, 6, 7});
  const Generated greedy = generate(model, batch, {.max_new_tokens = 4, .eos_token_id = 0});
  for (const double penalty : {0.0, 1.0, 2.0}) {
    const Generated result =
        generate(model, batch, {.max_new_tokens = 4, .num_beams = 130, .length_penalty = penalty, .eos_token_id = 0});
    for (int64_t row = 0; row < 8; ++row) {
      const auto [score, tokens] = exhaustive_search(row, penalty);
      EXPECT_EQ(row_of(result, row), tokens);
      EXPECT_NEAR(result.scores[row].item<double>(), score, 1e-5);
    }
    EXPECT_FALSE(are_close(result.tokens, greedy.tokens));
  }
}

TEST(Generate, FindsTheLikeliestTokensOfALargeVocabulary) {
  for (const at::Tensor& logits :
       {scrambled_logits(40'003)(1, {}), at::linspace(0, 9, 40'003), scrambled_logits(1000)(2, {}).to(at::kBFloat16)}) {
    ToyGenerative model(fixed_logits(logits));
    const Generated result = generate(model, sources({0, 0}), {.max_new_tokens = 6, .no_repeat_ngram_size = 1});
    const auto [scores, tokens] = logits.to(at::kFloat).log_softmax(0).sort(/*stable=*/true, 0, /*descending=*/true);
    EXPECT_EQ(row_of(result, 1), to_vector(tokens.slice(0, 0, 6)));
    EXPECT_NEAR(result.scores[1].item<double>(), scores.slice(0, 0, 6).sum().item<double>(), 1e-4);
    const Generated beams = generate(model, sources({0}), {.max_new_tokens = 2, .num_beams = 3});
    EXPECT_EQ(row_of(beams, 0), Tokens(2, tokens[0].item<int64_t>()));
  }
}

TEST(Generate, SamplesInTheProportionsThatTheOptionsGive) {
  ToyGenerative model(fixed_logits(torch::tensor({0.1, 0.4, 0.0, 0.2, 0.3}).log()));
  const auto expect_shares = [&](GenerationOptions options, const std::vector<double>& weights) {
    options.max_new_tokens = 100;
    options.do_sample = true;
    options.generator = seeded_generator(1);
    const at::Tensor counts = generate(model, sources(Tokens(40)), options).tokens.flatten().bincount({}, 5);
    const at::Tensor expected = at::tensor(weights) / at::tensor(weights).sum();
    EXPECT_TRUE(are_close(counts.to(at::kDouble) / 4000, expected, 0.025));
    EXPECT_TRUE(are_close(counts.eq(0), expected.eq(0)));
  };
  expect_shares({.top_k = 0}, {1, 4, 0, 2, 3});
  expect_shares({.temperature = 0.5}, {1, 16, 0, 4, 9});
  expect_shares({.top_k = 2}, {0, 4, 0, 0, 3});
  expect_shares({.top_p = 0.75}, {0, 4, 0, 2, 3});
  expect_shares({.top_k = 3, .top_p = 0.75}, {0, 4, 0, 0, 3});
  expect_shares({.top_p = 0.0}, {0, 1, 0, 0, 0});
}

TEST(Generate, ARowsDrawsDependOnTheSeedAndNotOnOtherRows) {
  ToyGenerative model(scrambled_logits(6));
  const auto first_row = [&](const Tokens& ids, std::optional<at::Generator> generator) {
    const GenerationOptions options{
        .do_sample = true, .eos_token_id = 0, .generator = std::move(generator), .min_new_tokens = 8};
    return row_of(generate(model, sources(ids), options), 0);
  };
  EXPECT_EQ(first_row({1}, seeded_generator(1)), first_row({1, 2, 3}, seeded_generator(1)));
  EXPECT_NE(first_row({1}, seeded_generator(1)), first_row({1}, seeded_generator(2)));
  set_seed(4);
  const Tokens global = first_row({1}, {});
  EXPECT_NE(first_row({1}, {}), global);
  set_seed(4);
  EXPECT_EQ(first_row({1}, {}), global);
}

TEST(Generate, BarsAndPenalisesTokens) {
  ToyGenerative model(fixed_logits(torch::tensor({3.0, 2.0, 1.2})));
  const auto tokens = [&](const GenerationOptions& options) {
    return row_of(generate(model, sources({0}), options), 0);
  };
  EXPECT_THAT(tokens({.eos_token_id = 0, .min_new_tokens = 2}), ElementsAre(1, 1, 0));
  EXPECT_THAT(tokens({.max_new_tokens = 6, .no_repeat_ngram_size = 2}), ElementsAre(0, 0, 1, 0, 2, 0));
  EXPECT_THAT(tokens({.max_new_tokens = 4, .repetition_penalty = 2.0}), ElementsAre(0, 1, 0, 0));
  for (const int64_t beams : {1, 2}) {  // After three, every token is barred.
    EXPECT_THAT(tokens({.num_beams = beams, .no_repeat_ngram_size = 1}), ::testing::UnorderedElementsAre(0, 1, 2));
  }
}

TEST(Generate, NamesBadOptions) {
  ToyGenerative model(scrambled_logits(4));
  const std::vector<std::pair<GenerationOptions, std::string>> cases = {
      {{.max_length = 1}, "max_length is 1"},
      {{.max_new_tokens = 0}, "max_new_tokens"},
      {{.num_beams = 0}, "num_beams"},
      {{.length_penalty = NAN}, "length_penalty"},
      {{.temperature = 0.5}, "set do_sample"},
      {{.do_sample = true, .temperature = 0.0}, "temperature"},
      {{.do_sample = true, .top_k = -1}, "top_k"},
      {{.do_sample = true, .top_p = 1.5}, "top_p"},
      {{.do_sample = true, .generator = at::Generator()}, "generator"},
      {{.num_beams = 2, .do_sample = true}, "num_beams is 2"},
      {{.eos_token_id = 4}, "only 4 tokens"},
      {{.pad_token_id = kIgnoreIndex}, "pad_token_id"},
      {{.min_new_tokens = -1}, "min_new_tokens"},
      {{.no_repeat_ngram_size = -1}, "no_repeat_ngram_size"},
      {{.repetition_penalty = 0.0}, "repetition_penalty"}};
  for (const auto& each : cases) {
    EXPECT_TRUE(fails<ArgumentError>([&] { generate(model, sources({0}), each.first); }, {each.second}));
  }
}

TEST(Generate, NamesLogitsOfTheWrongShape) {
  ToyGenerative model(fixed_logits(at::zeros({1, 4})));
  EXPECT_TRUE(fails<ModelError>([&] { generate(model, sources({0, 1})); }, {"2 rows", "float32[2, 1, 4]"}));
}

}  // namespace
}  // namespace stoker::test
