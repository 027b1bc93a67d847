#include <stoker/nn/attention.h>
#include <stoker/nn/hooks.h>

#include "models/tiny_models.h"

namespace stoker::test {
namespace {

using models::ProblemType;

ModelOutput bert_output(const at::Tensor& labels, std::optional<ProblemType> type = std::nullopt, size_t outputs = 3) {
  models::BertConfig config = tiny_bert_config();
  config.labels.resize(outputs);
  config.problem_type = type;
  Batch batch = padded_tokens();
  batch.set("labels", labels);
  return tiny_bert(config)->forward(batch);
}

TEST(Bert, PaddingChangesNoLogitAndTokenTypesDo) {
  auto bert = tiny_bert();
  const at::Tensor ids = torch::tensor({{2, 9, 3}});
  const at::Tensor alone = bert->forward({{"input_ids", ids}}).predictions;
  EXPECT_TRUE(are_close(logits_of(bert).slice(0, 1), alone, 1e-5));
  EXPECT_FALSE(
      are_close(bert->forward({{"input_ids", ids}, {"token_type_ids", at::ones_like(ids)}}).predictions, alone, 1e-3));
}

TEST(Bert, TheLossFollowsTheProblemType) {
  const at::Tensor classes = torch::tensor({2, 0});
  const ModelOutput single = bert_output(classes);
  EXPECT_TRUE(are_close(single.loss, at::cross_entropy_loss(single.predictions, classes), 1e-6));

  const at::Tensor marks = torch::tensor({{1.0, 0.0, 1.0}, {0.0, 0.0, 1.0}});
  const at::Tensor binary = at::binary_cross_entropy_with_logits(single.predictions, marks);
  EXPECT_TRUE(are_close(bert_output(marks).loss, binary, 1e-6));
  EXPECT_TRUE(are_close(bert_output(marks.to(at::kLong), ProblemType::MultiLabelClassification).loss, binary, 1e-6));
  EXPECT_TRUE(
      are_close(bert_output(marks, ProblemType::Regression).loss, at::mse_loss(single.predictions, marks), 1e-6));

  const at::Tensor scores = torch::tensor({0.5, -2.0});
  const ModelOutput regression = bert_output(scores, std::nullopt, 1);
  EXPECT_TRUE(are_close(regression.loss, at::mse_loss(regression.predictions.flatten(), scores), 1e-6));
}

TEST(Bert, OffersEachLayersAttentionAndOutput) {
  auto bert = tiny_bert();
  EXPECT_THAT(hook_point_names(*bert), ElementsAre("bert.encoder.layer.hook_input", "bert.encoder.layer.0.hook_output",
                                                   "bert.encoder.layer.1.hook_output"));
  at::Tensor map;
  const HookHandle hook =
      attention_points(*bert).at(1)->add_hook([&](const Attention& seen) { map = attention_probabilities(seen); });
  logits_of(bert);
  EXPECT_TRUE(are_close(map.sum(3), at::ones({2, 2, 5}), 1e-6));
  EXPECT_EQ(map[1].slice(2, 3).sum().item<double>(), 0);
}

TEST(Bert, DropsOutOnlyInTraining) {
  models::BertConfig config = tiny_bert_config();
  config.hidden_dropout_prob = 0;
  auto bert = tiny_bert(config);
  const at::Tensor steady = logits_of(bert);
  EXPECT_TRUE(are_close(logits_of(bert), steady));
  bert->train();
  EXPECT_FALSE(are_close(logits_of(bert), steady, 1e-4));
}

TEST(Bert, NamesBadSizesAndInputs) {
  EXPECT_TRUE(fails<ArgumentError>([] { tiny_bert({.hidden_size = 10}); }, {"10", "multiple", "12"}));
  EXPECT_TRUE(fails<ArgumentError>(
      [] { tiny_bert({.labels = {"only"}, .problem_type = ProblemType::SingleLabelClassification}); },
      {"two labels", "only"}));
  const at::Tensor ids = at::ones({1, 17}, at::kLong);
  EXPECT_TRUE(fails<DataError>([&] { tiny_bert()->forward({{"input_ids", ids}}); }, {"from 1 to 16", "[1, 17]"}));
  EXPECT_TRUE(fails<DataError>([&] { tiny_bert()->forward({{"input_ids", ids.slice(1, 5)}, {"attention_mask", ids}}); },
                               {"attention_mask", "[1, 12]", "[1, 17]"}));
}

}  // namespace
}  // namespace stoker::test
