#include "models/tiny_t5.h"

namespace stoker::test {
namespace {

/// A folder that holds `tiny_t5`.
class SavedT5 : public ::testing::Test {
 protected:
  SavedT5() { t5->save_pretrained(folder.path()); }

  models::T5 load(models::PretrainedOptions options = {}) const {
    options.logger = Logger(log.logger());
    return models::T5::from_pretrained(folder.path(), options);
  }
  void rewrite_weights(const TensorDict& weights) const { save_safetensors(weights, folder / "model.safetensors"); }
  nlohmann::json generation_config() const {
    return nlohmann::json::parse(read_bytes(folder / "generation_config.json"));
  }

  TempFolder folder;
  LogCapture log;
  models::T5 t5 = tiny_t5();
};

TEST_F(SavedT5, ComesBackTheSameInEitherVersion) {
  for (const bool is_version_1_1 : {false, true}) {
    t5 = tiny_t5(is_version_1_1);
    t5->save_pretrained(folder.path());
    EXPECT_EQ(saved_weights(folder).contains("lm_head.weight"), is_version_1_1);
    EXPECT_TRUE(are_close(t5_logits(load()), t5_logits(t5)));
    EXPECT_EQ(load()->config().to_json(), t5->config().to_json());
  }
  EXPECT_THAT(log.text(), IsEmpty());
  EXPECT_EQ(load({.config = {{"dropout_rate", 0.0}}})->config().dropout_rate, 0);
}

TEST_F(SavedT5, TakesTheTiedWeightUnderAnyOfItsNames) {
  TensorDict weights = saved_weights(folder);
  for (const char* name : {"lm_head.weight", "encoder.embed_tokens.weight", "decoder.embed_tokens.weight"}) {
    weights.set(name, weights["shared.weight"].clone());
  }
  weights.set("decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight", at::ones({4, 2}));
  for (const char* name : {"", "shared.weight", "encoder.embed_tokens.weight", "decoder.embed_tokens.weight"}) {
    weights.erase(name);
    rewrite_weights(weights);
    EXPECT_TRUE(are_close(t5_logits(load()), t5_logits(t5))) << name;
    EXPECT_TRUE(load()->config().tie_word_embeddings);
  }
  EXPECT_THAT(log.text(), IsEmpty());
  weights.set("shared.weight", weights["lm_head.weight"].clone());
  weights.set("decoder.embed_tokens.weight", at::ones({20, 8}));
  rewrite_weights(weights);
  EXPECT_TRUE(fails<ModelError>([&] { load(); }, {"decoder.embed_tokens.weight", "not tied"}));
}

TEST_F(SavedT5, KeepsAHeadOfItsOwnThatTheConfigurationCallsTied) {
  t5 = tiny_t5(/*is_version_1_1=*/true);
  t5->save_pretrained(folder.path());
  change_config(folder, {{"tie_word_embeddings", true}});
  EXPECT_TRUE(are_close(t5_logits(load()), t5_logits(t5)));
  EXPECT_EQ(load()->config().to_json(), t5->config().to_json());
}

TEST_F(SavedT5, ReportsAMissingWeightAndDrawsItAsANewModelWould) {
  TensorDict weights = saved_weights(folder);
  const std::string name = "decoder.block.1.layer.0.SelfAttention.q.weight";
  weights.erase(name);
  rewrite_weights(weights);
  const models::T5 loaded = load();
  EXPECT_THAT(loaded->load_report().missing, ElementsAre(name));
  EXPECT_NEAR(loaded->named_parameters()[name].std().item<double>(), 1 / std::sqrt(48), 0.05);
}

TEST_F(SavedT5, CarriesItsGenerationSettingsAndWarnsOfThoseThatDoNotApply) {
  EXPECT_EQ(generation_config(),
            nlohmann::json({{"decoder_start_token_id", 0}, {"eos_token_id", 1}, {"pad_token_id", 0}}));
  folder.write("generation_config.json", R"({"num_beams": 3, "min_length": 4, "max_length": 5, "eos_token_id": [2],
      "top_k": null, "early_stopping": "never", "forced_eos_token_id": 2, "typical_p": 1.0, "suppress_tokens": []})");
  const models::T5 loaded = load();
  const GenerationOptions defaults = loaded->generation_defaults();
  EXPECT_EQ(defaults.num_beams, 3);
  EXPECT_EQ(defaults.min_new_tokens, 3);
  EXPECT_EQ(defaults.eos_token_id, 2);
  EXPECT_EQ(defaults.pad_token_id, 0);
  EXPECT_THAT(log.text(), HasSubstr("does not apply: early_stopping, forced_eos_token_id\n"));
  loaded->save_pretrained(folder.path());
  EXPECT_EQ(generation_config()["forced_eos_token_id"], 2);
  EXPECT_EQ(load()->generation_defaults().max_length, 5);

  folder.write("generation_config.json", R"({"num_beams": "many"})");
  EXPECT_TRUE(fails<ModelError>([&] { load(); }, {"generation_config.json", "num_beams", "many"}));
  std::filesystem::remove(folder / "generation_config.json");
  change_config(folder, {{"num_beams", 5}});
  EXPECT_EQ(load()->generation_defaults().num_beams, 5);
}

TEST_F(SavedT5, RefusesWhatItCannotFollow) {
  EXPECT_TRUE(fails<ArgumentError>([&] { load({.labels = {"a"}}); }, {"labels", "T5"}));
  EXPECT_TRUE(fails<ModelError>([&] { load({.config = {{"is_gated_act", true}}}); }, {"is_gated_act"}));
  EXPECT_TRUE(fails<ModelError>([&] { load({.config = {{"d_ff", 13}}}); }, {"DenseReluDense"}));
  change_config(folder, {{"model_type", "longt5"}});
  EXPECT_TRUE(fails<ModelError>([&] { load(); }, {"'longt5'", "'t5'"}));
}

TEST_F(SavedT5, ComesBackWithItsAdaptersFromEveryKindOfFolder) {
  compress_svd(*t5, {.targets = {"encoder"}, .rank = 3});
  add_lora(*t5, {.targets = {"q", "v", "shared"}, .rank = 2});
  models::T5 fresh = load();
  Trainer({.model = from_module(t5),
           .args = quiet_args(
               {{"output_dir", folder / "run"}, {"learning_rate", 0.05}, {"max_steps", 2}, {"save_strategy", "steps"}}),
           .train_dataset = tensor_dataset(labelled_pairs())})
      .train();
  t5->eval();
  const at::Tensor trained = t5_logits(t5);
  EXPECT_TRUE(are_close(t5_logits(models::T5::from_pretrained(folder / "run")), trained, 1e-4));
  load_adapted_weights(*fresh, folder / "run/checkpoint-2");
  EXPECT_TRUE(are_close(t5_logits(fresh), trained));

  save_adapters(*t5, folder / "adapter");
  fresh = load();
  compress_svd(*fresh, {.targets = {"encoder"}, .rank = 3});
  EXPECT_FALSE(are_close(t5_logits(fresh), trained, 0.01));
  load_adapters(*fresh, folder / "adapter");
  EXPECT_TRUE(are_close(t5_logits(fresh), trained));

  t5->save_pretrained(folder.path(), {.compact = true});
  EXPECT_EQ(describe_structure(*load()), describe_structure(*t5));
  EXPECT_TRUE(are_close(t5_logits(load()), trained));
}

}  // namespace
}  // namespace stoker::test
