#include "support/events.h"
#include "support/models.h"
#include "support/ranks.h"
#include "support/toy_generative.h"

namespace stoker::test {
namespace {

/// Says [5, 2], [7, 8, 9, 2], or 3 for ever. Its loss is the mean of its labels that count.
// NOLINTNEXTLINE(misc-multiple-inheritance): one base is the model, and the other its generation.
class ScriptedSpeaker : public LineModel, public ToyGenerative {
 public:
  ScriptedSpeaker() : ToyGenerative(scripted_logits({{5, 2}, {7, 8, 9, 2}, {3}})) {
    defaults = {.max_new_tokens = 6, .eos_token_id = 2, .pad_token_id = 0};
  }

  ModelOutput forward(const Batch& batch) override {
    const at::Tensor labels = batch["labels"].masked_select(batch["labels"].ge(0));
    return {.loss = labels.to(at::kDouble).mean() + parameter(), .num_items = labels.numel()};
  }
};

/// Only the first is what the speaker says.
DataSource spoken_data() {
  return tensor_dataset({{"source", at::arange(3)},
                         {"labels", torch::tensor({{5, 2, -100, -100}, {7, 9, 2, -100}, {4, 4, 4, 2}})},
                         {"decoder_input_ids", at::zeros({3, 4})}});
}

TrainerConfig speaker_config(const JsonObject& changes = {}) {
  TrainingArguments args = sgd_args({{"predict_with_generate", true}, {"per_device_eval_batch_size", 1}});
  args.update(changes);
  return {.model = std::make_shared<ScriptedSpeaker>(),
          .args = args,
          .train_dataset = spoken_data(),
          .eval_dataset = spoken_data(),
          .metrics = {exact_match(), token_error_rate({.eos_token_id = 2})}};
}

ScriptedSpeaker& speaker_of(const Trainer& trainer) {
  return dynamic_cast<ScriptedSpeaker&>(trainer.model());
}

class TextSpy : public Callback {
 public:
  void on_log_text(const CallbackContext& /*context*/, std::string_view name, std::string_view text) override {
    texts[std::string(name)] = text;
  }

  std::map<std::string, std::string> texts;
};

TEST(Seq2Seq, PadsBatchesOfDifferentWidthsWithThePadIdAndNeedsNoLabels) {
  Seq2SeqTrainer trainer(speaker_config());
  const PredictionOutput output = trainer.predict(tensor_dataset(sources({0, 1})));
  EXPECT_TRUE(are_close(output.predictions, torch::tensor({{5, 2, 0, 0}, {7, 8, 9, 2}})));
  EXPECT_THAT(to_vector(output.extras["generated_lengths"]), ElementsAre(2, 4));
  EXPECT_EQ(output.extras["generated_scores"].numel(), 2);
  EXPECT_FALSE(output.metrics.contains("test_loss"));
  EXPECT_THAT(to_vector(trainer.predict(spoken_data(), {.pad_token_id = 6}).predictions[0]),
              ElementsAre(5, 2, 6, 6, 6, 6));
}

void expect_the_speakers_figures(const Metrics& metrics) {
  EXPECT_NEAR(metrics.at("eval_loss"), 39.0 / 9, 1e-6);
  EXPECT_DOUBLE_EQ(metrics.at("eval_exact_match"), 1.0 / 3);
  EXPECT_DOUBLE_EQ(metrics.at("eval_token_error_rate"), (0.0 + 1 + 6) / 6);
}

TEST(Seq2Seq, ScoresWhatItGeneratesWithoutSeeingTheLabelsAndReportsTheLoss) {
  for (const int64_t batch_size : {1, 3}) {
    Seq2SeqTrainer trainer(speaker_config({{"per_device_eval_batch_size", batch_size}}));
    expect_the_speakers_figures(trainer.evaluate());
    EXPECT_THAT(speaker_of(trainer).fields_seen, ElementsAre("source"));
  }
}

TEST(Seq2Seq, ACallWinsOverTheArgumentsForThatCallOnly) {
  Seq2SeqTrainer trainer(speaker_config({{"generation_max_length", 4}, {"generation_num_beams", 2}}),
                         {.generation = {.max_new_tokens = 9, .num_beams = 5, .pad_token_id = 1}});
  const DataSource endless = tensor_dataset(sources({2}));
  const std::vector<int64_t>& rows = speaker_of(trainer).rows_of_steps;
  EXPECT_EQ(trainer.predict(endless, {.max_new_tokens = 5, .num_beams = 3}).predictions.size(1), 5);
  EXPECT_EQ(rows.back(), 3);
  EXPECT_EQ(trainer.predict(endless, {.max_length = 8}).predictions.size(1), 7);
  EXPECT_TRUE(fails<ArgumentError>([&] { trainer.evaluate({}, {.num_beams = 0}); }, {"num_beams"}));
  EXPECT_EQ(trainer.predict(endless).predictions.size(1), 3);
  EXPECT_EQ(rows.back(), 2);
  EXPECT_THAT(to_vector(trainer.predict(spoken_data()).predictions[0]), ElementsAre(5, 2, 1));
  EXPECT_EQ(trainer.evaluate({}, {.max_length = 2}, {.metric_key_prefix = "short"}).at("short_exact_match"), 0);
  EXPECT_GT(trainer.evaluate({}, {.metric_key_prefix = "whole"}).at("whole_exact_match"), 0);
}

TEST(Seq2Seq, GeneratesOnlyWhenAsked) {
  for (const JsonObject& changes : {JsonObject{{"predict_with_generate", false}}, {{"prediction_loss_only", true}}}) {
    TrainerConfig config = speaker_config(changes);
    config.metrics.clear();
    Seq2SeqTrainer trainer(config);
    EXPECT_TRUE(trainer.evaluate().contains("eval_loss"));
    EXPECT_THAT(speaker_of(trainer).rows_of_steps, IsEmpty());
  }
  Seq2SeqTrainer trainer(speaker_config({{"predict_with_generate", false}}));
  expect_the_speakers_figures(trainer.evaluate({}, {.num_beams = 1}));
}

TEST(Seq2Seq, NamesAModelOrATrainerThatCannotGenerate) {
  TrainerConfig config = speaker_config();
  EXPECT_TRUE(fails<ArgumentError>([&] { Trainer(config).train(); }, {"predict_with_generate", "Seq2SeqTrainer"}));
  EXPECT_TRUE(fails<ArgumentError>([&] { Trainer(config).predict(tensor_dataset(sources({0}))); }, {"Seq2SeqTrainer"}));
  config.model = supervised(small_net(), "cross_entropy");
  EXPECT_TRUE(fails<ModelError>([&] { const Seq2SeqTrainer trainer(config); }, {"stoker::Generative"}));
}

TEST(Seq2Seq, RanksShareTheWorkAndAgree) {
  if (!is_rank_of(2)) {
    return;
  }
  TrainerConfig config = speaker_config({{"log_generated_texts", 2}});
  const auto spy = std::make_shared<TextSpy>();
  config.callbacks = {spy};
  Seq2SeqTrainer trainer(config);
  expect_the_speakers_figures(trainer.evaluate());
  EXPECT_EQ(reduce_value(static_cast<double>(speaker_of(trainer).rows_of_steps.size()), ReduceOp::Sum), 2 + 4 + 6);
  EXPECT_EQ(spy->texts["eval_generated_texts"],
            "sample 1\nlabel       5\nprediction  5\n\nsample 2\nlabel       7 9\nprediction  7 8 9\n");
  EXPECT_TRUE(are_close(trainer.predict(tensor_dataset(sources({0, 1, 0}))).predictions,
                        torch::tensor({{5, 2, 0, 0}, {7, 8, 9, 2}, {5, 2, 0, 0}})));
  EXPECT_EQ(trainer.predict(tensor_dataset(sources({1}))).predictions.size(0), 1);
}

std::string decode_awkwardly(std::span<const int64_t> ids) {
  if (ids.front() == 4) {
    throw std::runtime_error("no piece 4");
  }
  return ids.front() == 5 ? "</pre><img>\n# \xFF" : std::string(ids.size() * 100'000, 'x');
}

TEST(GeneratedTexts, StayTextAndBoundedAndOutliveASampleThatCannotBeDecoded) {
  const TempFolder folder;
  const auto config = [&](const std::shared_ptr<Callback>& callback) {
    TrainerConfig result = speaker_config({{"output_dir", folder.path()},
                                           {"report_to", "all"},
                                           {"log_generated_texts", 3},
                                           {"eval_strategy", "steps"},
                                           {"eval_steps", 1},
                                           {"resume_from_checkpoint", "auto"}});
    result.callbacks = {callback};
    return result;
  };
  Seq2SeqTrainer(config(interrupt_at(2)), {.decode = decode_awkwardly}).train();
  std::string page;
  const auto read_page =
      at_event("epoch_begin", [&](const auto& /*context*/) { page = read_bytes(folder / "report.html"); });
  Seq2SeqTrainer(config(read_page), {.decode = decode_awkwardly}).train();

  EXPECT_TRUE(
      mentions(page, {"status running", "eval_generated_texts", "prediction  &#60;/pre&#62;&#60;img&#62;\\n# \uFFFD",
                      "label       (cannot be decoded: no piece 4) 4 4 4\n"}));
  EXPECT_THAT(page, Not(HasSubstr("<img")));
  EXPECT_LT(read_bytes(folder / "report.html").size(), 50'000);
  EXPECT_THAT(event_steps(folder / "runs", "eval_generated_texts/text_summary"), ElementsAre(1, 2, 3));
}

/// A recurrent model, as a user would write one. Token 0 starts a row, and 1 ends it.
// NOLINTNEXTLINE(misc-multiple-inheritance): Generative is an interface, with no state.
class Counter : public torch::nn::Module, public Generative {
 public:
  ModelOutput forward(const Batch& batch) {
    const at::Tensor& labels = batch["labels"];
    const at::Tensor inputs = at::constant_pad_nd(labels.slice(1, 0, -1).clamp_min(0), {1, 0});
    at::Tensor state = embed_(batch["source"]);
    std::vector<at::Tensor> steps;
    for (const at::Tensor& tokens : inputs.unbind(1)) {
      state = steps.emplace_back(cell_(embed_(tokens), state));
    }
    const at::Tensor logits = head_(dropout_(at::stack(steps, 1)));
    const LossValue value = cross_entropy(logits, labels);
    return {.loss = value.loss, .num_items = value.num_items, .predictions = logits};
  }

  std::unique_ptr<Decoder> start_decoding(const Batch& batch) override {
    return std::make_unique<Steps>(*this, batch["source"]);
  }
  GenerationOptions generation_defaults() const override { return {.eos_token_id = 1}; }

 private:
  class Steps : public Decoder {
   public:
    Steps(Counter& model, const at::Tensor& source)
        : model_(&model), state_(model.cell_(model.embed_(at::zeros_like(source)), model.embed_(source))) {}

    at::Tensor next_logits() override { return model_->head_(model_->dropout_(state_)); }
    void advance(const at::Tensor& rows, const at::Tensor& tokens) override {
      state_ = model_->cell_(model_->embed_(tokens), state_.index_select(0, rows));
    }

   private:
    Counter* model_;
    at::Tensor state_;
  };

  torch::nn::Embedding embed_ = register_module("embed", torch::nn::Embedding(8, 16));
  torch::nn::GRUCell cell_ = register_module("cell", torch::nn::GRUCell(16, 16));
  torch::nn::Dropout dropout_ = register_module("dropout", torch::nn::Dropout(0.1));
  torch::nn::Linear head_ = register_module("head", torch::nn::Linear(16, 8));
};

TEST(Seq2Seq, AUsersOwnModuleLearnsToCountDown) {
  std::vector<Sample> samples;
  for (int64_t from = 2; from < 8; ++from) {
    samples.push_back({{"source", torch::tensor(from)}, {"labels", at::arange(from, 0, -1)}});
  }
  set_seed(0);
  Seq2SeqTrainer trainer({.model = from_module(std::make_shared<Counter>()),
                          .args = quiet_args({{"max_steps", 60},
                                              {"learning_rate", 0.05},
                                              {"label_smoothing_factor", 0.1},
                                              {"predict_with_generate", true},
                                              {"generation_num_beams", 3}}),
                          .train_dataset = make_dataset(samples),
                          .eval_dataset = make_dataset(samples),
                          .data_collator = pad_collator(),
                          .metrics = {exact_match(), bleu()}});
  EXPECT_LT(trainer.evaluate().at("eval_exact_match"), 0.5);
  trainer.train();
  const Metrics metrics = trainer.evaluate();
  EXPECT_EQ(metrics.at("eval_exact_match"), 1);
  EXPECT_DOUBLE_EQ(metrics.at("eval_bleu"), 100);
}

}  // namespace
}  // namespace stoker::test
