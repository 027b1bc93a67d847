#include <cmath>

#include "support/testing.h"

namespace stoker::test {
namespace {

double text_figure(const std::shared_ptr<Metric>& metric, const at::Tensor& predictions, const at::Tensor& labels) {
  metric->update({.predictions = predictions, .labels = labels}, {});
  return metric->compute().begin()->second;
}

std::string decode_pieces(std::span<const int64_t> ids) {
  const std::vector<std::string> pieces = {"<pad>", "</s>", " the", " cat", " c", "at", " sat", ".", "\u00a0"};
  std::string text;
  for (const int64_t id : ids) {
    text += pieces.at(static_cast<size_t>(id));
  }
  return text;
}

TEST(TextMetrics, BleuClipsSmoothsAndPenalisesBrevity) {
  EXPECT_DOUBLE_EQ(corpus_bleu({"It costs $3.50, or so."}, {"It costs $ 3.50 , or so ."}), 100);
  // 3 of 5 words, 1 of 4 pairs, and then no match; 5 words for 6.
  const double expected = 100 * std::exp(1 - (6.0 / 5)) * std::pow(3.0 / 5 / 4 * (0.5 / 3) * (0.25 / 2), 0.25);
  EXPECT_NEAR(corpus_bleu({"a a a b x"}, {"a b c a d e"}), expected, 1e-10);
  EXPECT_NEAR(text_figure(bleu(), torch::tensor({{1, 1, 1, 2, 9}}), torch::tensor({{1, 2, 3, 1, 4, 5}})), expected,
              1e-10);
  EXPECT_EQ(corpus_bleu({""}, {"a b c d"}), 0);
  EXPECT_EQ(corpus_bleu({"a b c"}, {"a b c"}), 0);
  EXPECT_TRUE(std::isnan(corpus_bleu({}, {})));
  EXPECT_TRUE(fails<ArgumentError>([] { corpus_bleu({"a", "b"}, {"a"}); }, {"2 predictions", "1"}));
}

TEST(TextMetrics, LeaveOutPaddingAndWhatFollowsTheEnd) {
  const at::Tensor predictions = torch::tensor({{0, 2, 3, 1, 7}, {0, 2, 6, 7, 7}, {0, 1, 0, 0, 0}});
  const at::Tensor labels = torch::tensor({{2, 3, 1, -100}, {2, 3, 6, 1}, {6, 1, 0, 0}});
  const TextMetricOptions options{.eos_token_id = 1, .pad_token_id = 0};
  EXPECT_DOUBLE_EQ(text_figure(exact_match(options), predictions, labels), 1.0 / 3);
  EXPECT_DOUBLE_EQ(text_figure(token_error_rate(options), predictions, labels), (0.0 + 3 + 1) / 6);
  EXPECT_EQ(token_error_rate()->greater_is_better("token_error_rate"), false);
}

TEST(TextMetrics, CompareTextsAndCountOneThatCannotBeDecodedAsEmpty) {
  const at::Tensor predictions = torch::tensor({{2, 4, 5, 8}, {2, 99, 1, 1}});
  const at::Tensor labels = torch::tensor({{2, 3, 1}, {2, 3, 6}});
  const TextMetricOptions options{.decode = decode_pieces, .eos_token_id = 1};
  EXPECT_DOUBLE_EQ(text_figure(exact_match(options), predictions, labels), 0.5);
  EXPECT_DOUBLE_EQ(text_figure(token_error_rate(options), predictions, labels), 3.0 / 5);
  EXPECT_TRUE(fails<DataError>([&] { text_figure(bleu(options), predictions, predictions); }, {"bleu", "a label"}));
}

TEST(TextMetrics, SumsOfPartsGiveTheFigureOfTheWhole) {
  set_seed(0);
  const at::Tensor predictions = at::randint(2, {40, 5}, at::kLong);
  const at::Tensor labels = at::randint(2, {40, 5}, at::kLong).index_copy(0, at::arange(3), predictions.slice(0, 0, 3));
  for (const auto& make : {bleu, exact_match, token_error_rate}) {
    const std::shared_ptr<Metric> first = make({});
    const std::shared_ptr<Metric> rest = make({});
    text_figure(first, predictions.slice(0, 0, 7), labels.slice(0, 0, 7));
    text_figure(rest, predictions.slice(0, 7), labels.slice(0, 7));
    first->add_sums(rest->sums().value_or(SavedState()));
    (*rest).reset();
    EXPECT_TRUE(std::isnan(rest->compute().begin()->second));
    EXPECT_EQ(first->compute().begin()->second, text_figure(rest, predictions, labels));
  }
}

TEST(TextMetrics, RefuseLogits) {
  EXPECT_TRUE(fails<ModelError>([] { text_figure(bleu(), at::zeros({2, 3, 9}), at::zeros({2, 3}, at::kLong)); },
                                {"float32[2, 3, 9]", "predict_with_generate"}));
}

}  // namespace
}  // namespace stoker::test
