#include "models/tiny_models.h"
#include "runtime/memory/memory.h"

namespace stoker::test {
namespace {

using Bert = models::BertForSequenceClassification;

/// A folder that holds `tiny_bert`.
class SavedBert : public ::testing::Test {
 protected:
  SavedBert() { bert->save_pretrained(folder.path()); }

  Bert load(models::PretrainedOptions options = {}) const {
    options.logger = Logger(log.logger());
    return Bert::from_pretrained(folder.path(), options);
  }
  void rewrite_weights(const TensorDict& weights) const { save_safetensors(weights, folder / "model.safetensors"); }

  TempFolder folder;
  LogCapture log;
  Bert bert = tiny_bert();
};

TEST_F(SavedBert, ComesBackTheSameAndDrawsNoRandomNumber) {
  const at::Tensor before = at::detail::getDefaultCPUGenerator().get_state();
  const c10::InferenceMode host;
  const Bert loaded = load();
  EXPECT_TRUE(at::detail::getDefaultCPUGenerator().get_state().equal(before));
  EXPECT_TRUE(are_close(logits_of(loaded), logits_of(bert)));
  EXPECT_EQ(loaded->config().to_json(), bert->config().to_json());
  EXPECT_FALSE(loaded->parameters().front().is_inference());
  EXPECT_THAT(log.text(), IsEmpty());
  EXPECT_TRUE(fails<ModelError>([&] { loaded->tokenizer(); }, {"tokenizer.json"}));
}

TEST_F(SavedBert, ReadsAnOldBaseModelAndReportsWhatDiffers) {
  TensorDict old = {{"embeddings.position_ids", at::arange(16)}, {"cls.predictions.bias", at::zeros({20})}};
  for (auto [name, tensor] : saved_weights(folder)) {
    if (const size_t norm = name.find("LayerNorm."); norm != std::string::npos) {
      name = name.substr(0, norm) + (name.ends_with("bias") ? "LayerNorm.beta" : "LayerNorm.gamma");
    }
    if (name.starts_with("bert.")) {
      old.set(name.substr(5), tensor);
    }
  }
  rewrite_weights(old);
  const Bert loaded = load({.labels = {"no", "yes"}});
  EXPECT_THAT(loaded->load_report().missing, ElementsAre("classifier.weight", "classifier.bias"));
  EXPECT_THAT(loaded->load_report().unexpected, ElementsAre("cls.predictions.bias"));
  EXPECT_TRUE(mentions(log.text(), {"newly initialised", "classifier.weight", "not used: cls.predictions.bias"}));
  const TensorDict weights = state_dict(*from_module(loaded));
  EXPECT_NEAR(weights["classifier.weight"].std().item<double>(), 0.5, 0.3);
  for (const auto& [name, tensor] : state_dict(*from_module(bert))) {
    EXPECT_TRUE(name.starts_with("classifier") || weights[name].equal(tensor)) << name;
  }
}

TEST_F(SavedBert, ReadsHalfPrecisionShards) {
  std::map<std::string, TensorDict> shards;
  nlohmann::json index;
  TensorDict rounded;
  for (const auto& [name, tensor] : saved_weights(folder)) {
    const bool is_first = tensor.dim() == 1;
    const std::string shard = is_first ? "one.safetensors" : "two.safetensors";
    shards[shard].set(name, tensor.to(is_first ? at::kHalf : at::kBFloat16));
    rounded.set(name, shards[shard][name].to(at::kFloat));
    index["weight_map"][name] = shard;
  }
  std::filesystem::remove(folder / "model.safetensors");
  folder.write("model.safetensors.index.json", index.dump());
  save_safetensors(shards["one.safetensors"], folder / "one.safetensors");
  EXPECT_TRUE(fails<IoError>([&] { load(); }, {"lacks the shard 'two.safetensors'"}));
  save_safetensors(shards["two.safetensors"], folder / "two.safetensors");
  EXPECT_TRUE(are_close(state_dict(*from_module(load())), rounded));

  index["weight_map"]["classifier.bias"] = "two.safetensors";
  folder.write("model.safetensors.index.json", index.dump());
  EXPECT_TRUE(fails<IoError>([&] { load(); }, {"two.safetensors", "classifier.bias"}));
  index["weight_map"]["classifier.bias"] = "../one.safetensors";
  folder.write("model.safetensors.index.json", index.dump());
  EXPECT_TRUE(fails<IoError>([&] { load(); }, {"../one.safetensors", "beside it"}));
}

TEST_F(SavedBert, RefusesShardsThatTheMemoryCannotHoldTogether) {
  std::filesystem::remove(folder / "model.safetensors");
  folder.write("model.safetensors.index.json", R"({"weight_map": {"a": "one.safetensors", "b": "two.safetensors"}})");
  for (const char* shard : {"one.safetensors", "two.safetensors"}) {
    std::filesystem::resize_file(folder.write(shard, ""), (host_memory_bytes() / 2) + 1);  // Sparse, so it is free.
  }
  EXPECT_TRUE(fails<IoError>([&] { load(); }, {"shards", "together more than this machine's memory"}));
}

TEST_F(SavedBert, MatchesNumberedLabelsByNameWhereItCan) {
  change_config(folder, {{"id2label", {{"0", "LABEL_0"}, {"1", "LABEL_1"}, {"2", "LABEL_2"}}}});
  EXPECT_TRUE(
      are_close(logits_of(load({.labels = {"LABEL_2", "LABEL_0", "LABEL_1"}})), logits_of(bert).roll(1, 1), 1e-6));
  EXPECT_TRUE(are_close(logits_of(load({.labels = {"x", "y", "z"}})), logits_of(bert), 1e-6));
}

TEST_F(SavedBert, KeepsItsHeadOnlyForTheSameLabels) {
  EXPECT_TRUE(are_close(logits_of(load({.labels = {"c", "a", "b"}})), logits_of(bert).roll(1, 1), 1e-6));
  EXPECT_THAT(log.text(), IsEmpty());
  EXPECT_THAT(load({.labels = {"x", "y", "z"}})->load_report().missing, ::testing::SizeIs(2));
  EXPECT_EQ(log.count("is for other labels (a, b, c)"), 1);
  change_config(folder, {{"problem_type", "regression"}});
  const Bert smaller = load({.labels = {"x", "y"}});
  EXPECT_EQ(logits_of(smaller).size(1), 2);
  EXPECT_EQ(smaller->config().problem_type, std::nullopt);
  EXPECT_EQ(log.count("has 3 outputs, not 2"), 1);
  EXPECT_EQ(logits_of(load({.config = {{"num_labels", 5}}})).size(1), 5);
  change_config(folder, {{"architectures", {"BertForTokenClassification"}}});
  EXPECT_THAT(load()->load_report().unexpected,
              ::testing::UnorderedElementsAre("classifier.weight", "classifier.bias"));
  EXPECT_TRUE(fails<ArgumentError>([&] { load({.labels = {"x", "x"}}); }, {"'x'", "twice"}));
}

TEST_F(SavedBert, TakesChangesToItsConfigAndKeepsWhatOnlyPythonReads) {
  change_config(folder, {{"use_cache", false}, {"_name_or_path", "/home/someone"}, {"torch_dtype", "float16"}});
  load({.config = {{"hidden_dropout_prob", 0.25}}})->save_pretrained(folder.path());
  const nlohmann::json config = saved_config(folder);
  EXPECT_EQ(config["hidden_dropout_prob"], 0.25);
  EXPECT_EQ(config["use_cache"], false);
  EXPECT_EQ(config["dtype"], "float32");
  EXPECT_EQ(config["label2id"]["c"], 2);
  EXPECT_FALSE(config.contains("_name_or_path") || config.contains("torch_dtype"));
  EXPECT_TRUE(fails<ArgumentError>([&] { load({.config = {{"hidden_dropout", 0.1}}}); }, {"'hidden_dropout'"}));
}

TEST_F(SavedBert, RefusesByNameWhatItCannotRun) {
  const std::vector<std::pair<nlohmann::json, std::string>> cases = {
      {{{"model_type", "albert"}, {"architectures", {"AlbertForMaskedLM"}}}, "'albert' (AlbertForMaskedLM)"},
      {{{"position_embedding_type", "relative_key"}}, "position_embedding_type is \"relative_key\""},
      {{{"hidden_act", "mish"}}, "hidden_act is 'mish'"},
      {{{"is_decoder", true}}, "is_decoder"},
      {{{"pruned_heads", {{"0", {1}}}}}, "pruned_heads"},
      {{{"quantization_config", {{"bits", 4}}}}, "quantization_config"},
      {{{"hidden_size", "wide"}}, "hidden_size"},
      {{{"id2label", {{"0", "a"}, {"2", "b"}}}}, "none for the id 1"},
      {{{"intermediate_size", 13}}, "wrong shape"},
  };
  for (const auto& [changes, cause] : cases) {
    bert->save_pretrained(folder.path());
    change_config(folder, changes);
    EXPECT_TRUE(fails<ModelError>([&] { load(); }, {folder.path(), cause}));
  }
  bert->save_pretrained(folder.path());
  EXPECT_TRUE(fails<ModelError>([&] { models::Gpt2::from_pretrained(folder.path()); }, {"'bert'", "'gpt2'"}));
  rewrite_weights({{"classifier.weight", at::ones({3, 8}, at::kChar)}});
  EXPECT_TRUE(fails<ModelError>([&] { load(); }, {"quantised", "int8"}));
  rewrite_weights({{"other.weight", at::ones({3})}});
  EXPECT_TRUE(fails<ModelError>([&] { load(); }, {"none of the weights", "other.weight"}));
}

TEST_F(SavedBert, LoadsFromPyTorchsOwnFormatToo) {
  const std::shared_ptr<Model> saved = from_module(load());
  save_weights(*saved, folder / "pytorch_model.bin");
  std::filesystem::remove(folder / "model.safetensors");
  EXPECT_TRUE(are_close(state_dict(*from_module(load())), state_dict(*saved)));
}

TEST_F(SavedBert, InitialisesAWeightOfAnotherShapeOnlyOnRequest) {
  models::PretrainedOptions options{.config = {{"type_vocab_size", 5}}, .logger = Logger(nullptr, LogLevel::Error)};
  EXPECT_TRUE(fails<ModelError>([&] { Bert::from_pretrained(folder.path(), options); }, {"wrong shape"}));
  options.ignore_mismatched_sizes = true;
  const Bert model = Bert::from_pretrained(folder.path(), options);
  const std::string name = "bert.embeddings.token_type_embeddings.weight";
  EXPECT_THAT(model->load_report().missing, ElementsAre(name));
  const auto deviation = model->named_parameters()[name].std().item<double>();
  EXPECT_TRUE(deviation > 0 && deviation < 1) << deviation;
}

TEST_F(SavedBert, SaysWhichFileIsMissingOrBroken) {
  EXPECT_TRUE(fails<IoError>([&] { Bert::from_pretrained(folder / "config.json"); }, {"is a file"}));
  EXPECT_TRUE(fails<IoError>([&] { Bert::from_pretrained(folder / "absent"); }, {"no folder", "absent"}));
  EXPECT_TRUE(fails<IoError>([&] { Bert::from_pretrained("owner/name"); }, {"owner/name", "source"}));
  std::filesystem::remove(folder / "model.safetensors");
  EXPECT_TRUE(fails<IoError>([&] { load(); }, {"no model.safetensors or pytorch_model.bin"}));
  folder.write("config.json", "{\"model_type\": ");
  EXPECT_TRUE(fails<IoError>([&] { load(); }, {"config.json"}));
  std::filesystem::remove(folder / "config.json");
  EXPECT_TRUE(fails<IoError>([&] { load(); }, {"no config.json"}));
}

TEST_F(SavedBert, IsRefusedWhereItsSizesTogetherExceedTheMemory) {
  change_config(folder, {{"num_hidden_layers", 10'000}, {"hidden_size", 10'000}});  // 16 TB, in weights of 400 MB.
  EXPECT_TRUE(fails<ModelError>([&] { load(); }, {"config.json", "more than this machine's memory"}));
}

TEST_F(SavedBert, IsRefusedWithAnOversizedFileOfSettings) {
  for (const std::string name : {"tokenizer.json", "config.json"}) {
    std::filesystem::resize_file(folder.write(name, "{}"), 100'000'001);
    EXPECT_TRUE(fails<IoError>([&] { load(); }, {name, "limit of 100000000 bytes"}));
  }
}

TEST_F(SavedBert, IsFoundByNameThroughASource) {
  struct OneModel : ModelSource {
    std::optional<std::filesystem::path> find(const std::string& model, const std::string& file) override {
      EXPECT_EQ(model, "owner/tiny");
      return exists(root / file) ? std::optional(root / file) : std::nullopt;
    }
    std::filesystem::path root;
  };
  const auto source = std::make_shared<OneModel>();
  source->root = folder.path();
  EXPECT_TRUE(are_close(logits_of(Bert::from_pretrained("owner/tiny", {.source = source})), logits_of(bert)));
}

TEST(SavedGpt2, ReadsTheOriginalLayoutAndEitherNameOfItsTiedWeight) {
  const TempFolder folder;
  const models::Gpt2 gpt = tiny_gpt2();
  gpt->save_pretrained(folder.path());
  TensorDict weights = {{"h.0.attn.bias", at::ones({1, 1, 16, 16})}, {"h.0.attn.masked_bias", at::ones({})}};
  for (const auto& [name, tensor] : saved_weights(folder)) {
    weights.set(name.substr(std::string_view("transformer.").size()), tensor);
  }
  const auto load = [&] {
    save_safetensors(weights, folder / "model.safetensors");
    return models::Gpt2::from_pretrained(folder.path());
  };
  EXPECT_TRUE(are_close(logits_of(load()), logits_of(gpt)));
  weights.set("lm_head.weight", weights["wte.weight"] + 1);
  EXPECT_TRUE(fails<ModelError>(load, {"lm_head", "not tied"}));
  weights.set("lm_head.weight", weights["wte.weight"]);
  EXPECT_THAT(load()->load_report().unexpected, IsEmpty());
  weights.erase("wte.weight");
  EXPECT_TRUE(are_close(logits_of(load()), logits_of(gpt)));
  change_config(folder, {{"scale_attn_by_inverse_layer_idx", true}});
  EXPECT_TRUE(fails<ModelError>(load, {"scale_attn_by_inverse_layer_idx"}));
}

}  // namespace
}  // namespace stoker::test
