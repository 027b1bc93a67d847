#include <stoker/nn/structure.h>

#include "models/tiny_models.h"

namespace stoker::test {
namespace {

/// `tiny_gpt2` with `parts` on a layer, all of random weights.
models::Gpt2 restructured_gpt2(const std::string& parts) {
  models::Gpt2 gpt = tiny_gpt2();
  apply_structure(*gpt,
                  JsonObject::parse(R"({"version": 1, "layers": {"transformer.h.1.mlp.c_proj": )" + parts + "}}"));
  for (const at::Tensor& parameter : gpt->parameters()) {
    parameter.detach().add_(at::randn_like(parameter), 0.1);
  }
  gpt->eval();
  return gpt;
}

TEST(SavePretrained, MergesToDenseWeightsOrStaysCompact) {
  const TempFolder folder;
  const models::Gpt2 gpt =
      restructured_gpt2(R"({"svd_rank": 2, "lora": {"rank": 3, "alpha": 6, "dropout": 0.5, "modules_to_save": []}})");
  const at::Tensor logits = logits_of(gpt);
  gpt->save_pretrained(folder.path(), {.compact = true});
  const models::Gpt2 compact = models::Gpt2::from_pretrained(folder.path());
  EXPECT_EQ(describe_structure(*compact), describe_structure(*gpt));
  EXPECT_TRUE(are_close(logits_of(compact), logits));

  compact->save_pretrained(folder.path());
  EXPECT_THAT(saved_weights(folder).names(),
              ::testing::UnorderedElementsAreArray(tiny_gpt2()->named_parameters().keys()));
  EXPECT_FALSE(saved_config(folder).contains("stoker_structure"));
  EXPECT_TRUE(are_close(logits_of(models::Gpt2::from_pretrained(folder.path())), logits, 1e-5));
  EXPECT_TRUE(are_close(logits_of(compact), logits));
}

TEST(SavePretrained, KeepsABottleneckAndWarnsThatPythonWillNot) {
  const TempFolder folder;
  const LogCapture log;
  const models::Gpt2 gpt = restructured_gpt2(R"({"bottleneck": {"rank": 3, "dropout": 0, "modules_to_save": []}})");
  gpt->save_pretrained(folder.path(), {.logger = Logger(log.logger())});
  EXPECT_EQ(log.count("transformers does not"), 1);
  EXPECT_TRUE(are_close(logits_of(models::Gpt2::from_pretrained(folder.path())), logits_of(gpt)));
}

TEST(SavePretrained, IsWhatATrainerLeavesInItsOutputFolder) {
  const TempFolder folder;
  const auto bert = tiny_bert();
  const at::Tensor untrained = logits_of(bert);
  Batch data = padded_tokens();
  data.set("labels", torch::tensor({2, 0}));
  Trainer({.model = from_module(bert),
           .args = quiet_args({{"output_dir", folder.path()}, {"learning_rate", 0.01}}),
           .train_dataset = tensor_dataset(data)})
      .train();
  const auto loaded = models::BertForSequenceClassification::from_pretrained(folder.path());
  EXPECT_THAT(loaded->config().labels, ElementsAre("a", "b", "c"));
  EXPECT_EQ(saved_config(folder)["problem_type"], "single_label_classification");
  EXPECT_TRUE(are_close(logits_of(loaded), logits_of(bert)));
  EXPECT_FALSE(are_close(logits_of(loaded), untrained, 1e-3));
}

TEST(FromPretrained, ReadsAWholeCheckpointWithItsAdaptersAndTokenizer) {
  const TempFolder folder;
  models::Gpt2 gpt = restructured_gpt2(R"({"lora": {"rank": 3, "alpha": 6, "dropout": 0, "modules_to_save": []}})");
  gpt->set_tokenizer(models::Tokenizer::from_texts(std::vector<std::string>{"ab", "ba c"}));
  Batch data = padded_tokens();
  data.set("labels", data["input_ids"]);
  Trainer({.model = from_module(gpt),
           .args = quiet_args({{"output_dir", folder.path()}, {"max_steps", 2}, {"save_strategy", "steps"}}),
           .train_dataset = tensor_dataset(data)})
      .train();
  const auto loaded = models::Gpt2::from_pretrained(folder / "checkpoint-2");
  EXPECT_TRUE(are_close(logits_of(loaded), logits_of(gpt)));
  EXPECT_EQ(loaded->tokenizer().encode("cab").ids, gpt->tokenizer().encode("cab").ids);
  folder.write("checkpoint-2/config.json", "{}");
  EXPECT_TRUE(
      fails<IoError>([&] { models::Gpt2::from_pretrained(folder / "checkpoint-2"); }, {"config.json", "bytes"}));
}

}  // namespace
}  // namespace stoker::test
