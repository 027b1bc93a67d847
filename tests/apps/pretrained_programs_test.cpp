#include <stoker/tabular/table.h>

#include "models/tiny_models.h"
#include "support/process.h"
#include "support/testing.h"

namespace stoker::test {
namespace {

/// A folder with the tiny pretrained models "bert" and "gpt2", and a table whose label one word of each text gives
/// away.
class PretrainedPrograms : public ::testing::Test {
 protected:
  PretrainedPrograms() {
    folder.write("tokenizer.json", R"({
      "normalizer": {"type": "BertNormalizer", "clean_text": true, "handle_chinese_chars": true,
                     "strip_accents": null, "lowercase": true},
      "pre_tokenizer": {"type": "BertPreTokenizer"},
      "post_processor": {"type": "BertProcessing", "sep": ["[SEP]", 3], "cls": ["[CLS]", 2]},
      "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": true},
      "model": {"type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##",
                "max_input_chars_per_word": 100,
                "vocab": {"[PAD]": 0, "[UNK]": 1, "[CLS]": 2, "[SEP]": 3, "the": 4, "hot": 5, "soup": 6, "rain": 7}}})");
    folder.write("tokenizer_config.json", R"({"pad_token": "[PAD]"})");
    const models::Tokenizer tokenizer = models::Tokenizer::from_pretrained(folder.path());
    models::BertConfig config = tiny_bert_config();
    config.hidden_size = 16;
    config.initializer_range = 0.2;
    auto bert = tiny_bert(config);
    bert->set_tokenizer(tokenizer);
    bert->save_pretrained(folder / "bert");
    auto gpt = scrambled<models::Gpt2>(
        models::Gpt2Config{.vocab_size = 8, .n_positions = 16, .n_embd = 16, .n_layer = 1, .n_head = 2});
    gpt->set_tokenizer(tokenizer);
    gpt->save_pretrained(folder / "gpt2");
    folder.write("data.csv", "Text,Label\nsoup,food\nThe hot soup,food\nrain,=sky\nthe hot rain,=sky\n");
  }

  ProcessResult run(const std::string& program, std::vector<std::string> flags,
                    const std::vector<std::string>& more) const {
    flags.insert(flags.end(), more.begin(), more.end());
    return Process(program, flags, folder.path()).wait();
  }
  ProcessResult classify(const std::vector<std::string>& flags) const { return run("stoker-classify", {}, flags); }
  ProcessResult fine_tune(const std::vector<std::string>& flags) const {
    return run("stoker-classify",
               {"--model=bert", "--train=data.csv", "--output_dir=out", "--max_steps=40", "--learning_rate=0.02",
                "--save_strategy=steps", "--save_steps=20", "--eval_strategy=no"},
               flags);
  }
  double result(const std::string& key) const {
    return JsonObject::parse(read_bytes(folder / "out/all_results.json")).get<double>(key);
  }

  TempFolder folder;
};

TEST_F(PretrainedPrograms, TheClassifierLearnsDrawsItsAttentionAndLabelsNewTexts) {
  const ProcessResult trained = fine_tune({"--eval=data.csv", "--log_attention_maps"});
  ASSERT_EQ(trained.status, 0) << trained.output;
  EXPECT_EQ(result("eval_accuracy"), 1);
  EXPECT_THAT(read_bytes(folder / "out/report.html"), HasSubstr(">soup<"));

  folder.write("new.csv", "id;text\n1;hot soup\n\n2;hot rain\n");
  const ProcessResult used =
      classify({"--model=out", "--eval=data.csv", "--predict=the soup", "--predict_file=new.csv"});
  ASSERT_EQ(used.status, 0) << used.output;
  EXPECT_TRUE(mentions(used.output, {"eval_accuracy 1.0000", "food\t"}));
  EXPECT_THAT(tabular::read_table(folder / "predictions.csv").texts("label"), ElementsAre("food", "'=sky"));
  ASSERT_EQ(classify({"--model=out", "--predict_file=new.csv", "--for_spreadsheets=false"}).status, 0);
  const tabular::Table labelled = tabular::read_table(folder / "predictions.csv");
  EXPECT_THAT(labelled.texts("label"), ElementsAre("food", "=sky"));
  EXPECT_THAT(labelled.texts("row"), ElementsAre("2", "4"));
}

TEST_F(PretrainedPrograms, TheClassifierReadsSparksFilesWithTheFlagsThatItsErrorsName) {
  folder.write("plain.csv", "text,label\n\"\"\"hot\"\" soup\",food\nrain,sky\n");
  folder.write("spark.csv", "\"\\\"hot\\\" soup\",food\nrain,sky\n");
  EXPECT_THAT(fine_tune({"--train=spark.csv", "--has_header=false"}).output, HasSubstr("set escape_char to '\\'"));
  ASSERT_EQ(fine_tune({"--train=plain.csv", "--output_dir=plain"}).status, 0);
  ASSERT_EQ(fine_tune({"--train=spark.csv", "--has_header=false", "--escape_char", "\\"}).status, 0);
  EXPECT_TRUE(read_bytes(folder / "out/model.safetensors") == read_bytes(folder / "plain/model.safetensors"));
}

TEST_F(PretrainedPrograms, ATokenizerWithMoreTokensThanTheEmbeddingIsNamedAndCanBeGivenRows) {
  auto gpt = models::Gpt2::from_pretrained(folder / "gpt2");
  gpt->resize_token_embeddings(6);
  gpt->save_pretrained(folder / "gpt2");
  folder.write("text", "the hot soup the hot rain the hot soup the hot rain the hot soup the hot rain");
  const std::vector<std::string> flags = {"--model=gpt2", "--text=text", "--context=4", "--max_steps=2",
                                          "--output_dir=out"};
  const ProcessResult refused = run("stoker-lm", flags, {"--log_level=error"});
  EXPECT_EQ(refused.status, 2);
  EXPECT_TRUE(mentions(refused.output, {"8 tokens", "6 rows", "--resize_token_embeddings"}));
  const ProcessResult resized = run("stoker-lm", flags, {"--resize_token_embeddings=true"});
  ASSERT_EQ(resized.status, 0) << resized.output;
  EXPECT_EQ(models::Gpt2::from_pretrained(folder / "out")->config().vocab_size, 8);
}

TEST_F(PretrainedPrograms, EachVariantResumesExactlyAndIsSavedAsItWasEvaluated) {
  for (const std::string variant : {"--adapter=lora", "--adapter=bottleneck", "--svd_rank=3"}) {
    SCOPED_TRACE(variant);
    std::filesystem::remove_all(folder / "out");
    std::filesystem::remove_all(folder / "again");
    const ProcessResult whole = fine_tune({variant, "--adapter_rank=4", "--eval=data.csv"});
    ASSERT_EQ(whole.status, 0) << whole.output;
    const bool is_compressed = variant.starts_with("--svd");
    EXPECT_EQ(result("trainable_parameters") < result("parameters"), !is_compressed);
    EXPECT_TRUE(std::filesystem::exists(folder / (is_compressed ? "out/compact/config.json" : "out/adapters/final")));

    const ProcessResult resumed =
        fine_tune({variant, "--adapter_rank=4", "--output_dir=again", "--resume_from_checkpoint=out/checkpoint-20"});
    ASSERT_EQ(resumed.status, 0) << resumed.output;
    EXPECT_TRUE(read_bytes(folder / "again/model.safetensors") == read_bytes(folder / "out/model.safetensors"));

    const double loss = result("eval_loss");
    std::filesystem::remove(folder / "out/all_results.json");
    ASSERT_EQ(classify({"--model=out", "--eval=data.csv", "--output_dir=out"}).status, 0);
    EXPECT_NEAR(result("eval_loss"), loss, 1e-5);
  }
}

TEST_F(PretrainedPrograms, AFolderNeverHoldsPartsThatDoNotFitItsModel) {
  const auto has = [&](const std::string& name) { return std::filesystem::exists(folder / ("out/" + name)); };
  ASSERT_EQ(fine_tune({"--adapter=lora", "--adapter_rank=2", "--max_steps=3"}).status, 0);
  ASSERT_EQ(fine_tune({"--adapter=lora", "--adapter_rank=2", "--max_steps=2", "--overwrite_output_dir"}).status, 0);
  EXPECT_TRUE(has("adapters/step-2") && !has("adapters/step-3"));
  ASSERT_EQ(fine_tune({"--adapter=lora", "--adapter_rank=2", "--svd_rank=3", "--max_steps=2", "--overwrite_output_dir"})
                .status,
            0);
  EXPECT_FALSE(has("adapters"));
  EXPECT_THAT(read_bytes(folder / "out/compact/config.json"), HasSubstr(R"("model_type": "stoker-bert")"));
  ASSERT_EQ(fine_tune({"--max_steps=2", "--overwrite_output_dir"}).status, 0);
  EXPECT_FALSE(has("compact"));

  const ProcessResult other_model = fine_tune({"--max_steps=2", "--model=out", "--resume_from_checkpoint=auto"});
  EXPECT_EQ(other_model.status, 2);
  EXPECT_THAT(other_model.output, HasSubstr("model_checksum was"));
}

TEST_F(PretrainedPrograms, TheLanguageModelFineTunesAndSavesItsTokenizer) {
  std::string text;
  for (int i = 0; i < 50; ++i) {
    text += "the hot soup ";
  }
  const ProcessResult trained = run("stoker-lm", {"--model=gpt2", "--text", folder.write("text", text)},
                                    {"--output_dir=out", "--max_steps=60", "--learning_rate=0.02", "--dropout=0"});
  ASSERT_EQ(trained.status, 0) << trained.output;
  EXPECT_LT(result("eval_loss"), 0.1);
  EXPECT_THAT(trained.output, HasSubstr("the hot soup the hot soup"));
  const models::Gpt2 saved = models::Gpt2::from_pretrained(folder / "out");
  EXPECT_EQ(saved->tokenizer().token_to_id("soup"), 6);
  EXPECT_EQ(saved->config().attn_pdrop, 0);
}

TEST_F(PretrainedPrograms, BadInputGetsOneMessageAndStatusTwo) {
  folder.write("unseen.csv", "text,label\nsoup,food\nrain,cars\n");
  folder.write("same.csv", "text,label\nsoup,food\nrain,food\n");
  const std::vector<std::pair<ProcessResult, std::string>> cases = {
      {classify({}), "--train FILE"},
      {fine_tune({"--eval=unseen.csv"}), "cars"},
      {fine_tune({"--train=same.csv"}), "every row"},
      {fine_tune({"--label_column=kind"}), "kind"},
      {fine_tune({"--adapter=ia3"}), "ia3"},
      {fine_tune({"--model=gpt2"}), "'gpt2' (GPT2LMHeadModel)"},
      {fine_tune({"--model=./absent"}), "no folder './absent'"},
      {fine_tune({"--predict_file=same.csv", "--predictions=./same.csv"}), "would overwrite"},
      {fine_tune({"--predict_file=same.csv", "--predictions=bert"}), "must be a plain file"},
      {fine_tune({"--adapter=lora", "--output_dir=bert"}), "overwrite the --model"},
      {classify({"--model=bert", "--predict=soup", "--log_attention_maps"}), "--output_dir"},
      {run("stoker-lm", {"--model=gpt2"}, {"--layers=4"}), "--layers"},
      {run("stoker-lm", {"--model=gpt2"}, {"--context=17"}), "from 1 to 16"},
  };
  for (const auto& [failed, cause] : cases) {
    EXPECT_EQ(failed.status, 2) << failed.output;
    EXPECT_TRUE(mentions(failed.output, {"error: ", cause}));
    EXPECT_EQ(std::ranges::count(failed.output, '\n'), 1) << failed.output;
  }
}

}  // namespace
}  // namespace stoker::test
