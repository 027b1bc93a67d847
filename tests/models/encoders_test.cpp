#include <stoker/models/auto_model.h>
#include <stoker/models/encoders.h>

#include "models/tiny_models.h"

namespace stoker::test {
namespace {

TEST(Encoders, EachTypeSavesAndLoadsForEveryTask) {
  for (const char* type : {"bert", "roberta", "xlm-roberta", "distilbert"}) {
    models::BertConfig config = tiny_bert_config();
    config.model_type = type;
    const TempFolder folder;
    auto tagger = scrambled<models::BertForTokenClassification>(config);
    tagger->save_pretrained(folder.path());
    const auto loaded = models::AutoModelForTokenClassification::from_pretrained(folder.path());
    EXPECT_TRUE(logits_of(loaded.get()).equal(logits_of(tagger))) << type;
    EXPECT_EQ(loaded->class_names(), config.labels);
    const at::Tensor hidden = logits_of(models::AutoModel::from_pretrained(folder.path()).get());
    EXPECT_TRUE(hidden.equal(tagger->hidden_states(padded_tokens())));
    EXPECT_FALSE(hidden[1].slice(0, 3).any().item<bool>());
    // A head for tokens has the same shape as one for sequences, but must not be taken for it.
    const auto classifier = models::AutoModelForSequenceClassification::from_pretrained(folder.path());
    EXPECT_THAT(classifier->load_report().missing, ::testing::Contains(::testing::StartsWith("classifier.")));
  }
}

TEST(Encoders, EmbeddingsLearnToFindTheirPartners) {
  models::BertConfig config = tiny_bert_config();
  config.hidden_dropout_prob = config.attention_probs_dropout_prob = 0;
  set_seed(0);
  models::BertForEmbedding model(config, models::Pooling::FirstToken, 0.1);
  const at::Tensor ids = at::arange(1, 9).view({8, 1});
  const Batch pairs = {
      {"input_ids", ids}, {"positive_input_ids", ids + 10}, {"positive_attention_mask", at::ones_like(ids)}};
  Trainer trainer({.model = from_module(model),
                   .args = {.output_dir = "", .max_steps = 150, .learning_rate = 0.02, .log_level = LogLevel::Error},
                   .train_dataset = tensor_dataset(pairs)});
  trainer.train();
  const TempFolder folder;
  model->save_pretrained(folder.path());
  auto loaded = models::BertForEmbedding::from_pretrained(folder.path());
  const at::Tensor similarities =
      loaded->forward({{"input_ids", ids}}).predictions.mm(loaded->forward({{"input_ids", ids + 10}}).predictions.t());
  EXPECT_TRUE(similarities.argmax(1).equal(at::arange(8)));
  EXPECT_TRUE(are_close(loaded->forward(pairs).loss, cross_entropy(similarities / 0.1, at::arange(8)).loss, 1e-5));
  EXPECT_EQ(saved_config(folder)["pooling_mode"], "cls");
}

TEST(EntityF1, CountsAnEntityOnlyIfItsTypeAndBothEndsAreRight) {
  const auto metric = entity_f1({"O", "B-PER", "I-PER", "B-LOC", "I-LOC", "S-LOC"});
  const at::Tensor labels = torch::tensor({{1, -100, 2, 0, 3, 3}, {1, 2, 0, 5, -100, -100}});
  const at::Tensor chosen = torch::tensor({{2, 3, 2, 0, 3, 4}, {1, 4, 0, 3, 1, 1}});
  metric->update({.predictions = at::one_hot(chosen, 6).to(at::kFloat), .labels = labels}, {});
  // Of five entities and five guesses, the first person and the last place are right.
  EXPECT_THAT(metric->compute(), ElementsAre(std::pair("entity_f1", 0.4), std::pair("entity_precision", 0.4),
                                             std::pair("entity_recall", 0.4)));
  EXPECT_TRUE(fails<ArgumentError>([] { entity_f1({"O", "NOUN"}); }, {"'NOUN'", "B-PER"}));
}

}  // namespace
}  // namespace stoker::test
