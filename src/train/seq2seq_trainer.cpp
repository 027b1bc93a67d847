#include <algorithm>
#include <optional>
#include <utility>

#include <ATen/record_function.h>
#include <fmt/format.h>
#include <torch/nn/module.h>

#include <stoker/core/error.h>
#include <stoker/nn/module_model.h>
#include <stoker/train/seq2seq_trainer.h>

#include "eval/generation/generated_texts.h"
#include "eval/generation/settings.h"
#include "eval/token_rows.h"
#include "nn/wrappers/second_base.h"
#include "runtime/device/transfer.h"
#include "runtime/scopes.h"
#include "train/checks/seq2seq_check.h"

namespace stoker {
namespace {

Generative& generative_of(Model& model) {
  auto* found = find_second_base<Generative>(model);
  if (found == nullptr) {
    throw ModelError(
        "the model cannot generate, since neither it nor the module behind it derives publicly from "
        "stoker::Generative; add that base, or turn predict_with_generate off");
  }
  return *found;
}

/// Removes the labels, and also the decoder's inputs, which are the labels shifted right.
Batch without_targets(Batch batch, const std::vector<std::string>& label_names) {
  for (const std::string& name : label_names) {
    batch.erase(name);
  }
  for (const char* name : {"labels", "shift_labels", "decoder_input_ids", "decoder_attention_mask"}) {
    batch.erase(name);
  }
  return batch;
}

/// Gives `place` a value for the length of a scope.
template <class T>
[[nodiscard]] ScopeExit value_scope(T& place, std::type_identity_t<T> value) {
  return ScopeExit([&place, before = std::exchange(place, std::move(value))] { place = before; });
}

}  // namespace

struct Seq2SeqTrainer::Generation {
  bool is_on(const TrainingArguments& args) const {
    return (args.predict_with_generate || of_call) && !args.prediction_loss_only;
  }

  GenerationOptions options(const TrainingArguments& args) const {
    const GenerationOptions of_args{.max_length = args.generation_max_length, .num_beams = args.generation_num_beams};
    return with_fallback(of_call.value_or(GenerationOptions()), with_fallback(of_args, given.generation));
  }

  Seq2SeqOptions given{};
  std::optional<GenerationOptions> of_call{};
  /// Points to the texts of the current pass.
  GeneratedTexts* texts = nullptr;
};

Seq2SeqTrainer::Seq2SeqTrainer(TrainerConfig config, Seq2SeqOptions options)
    : Trainer(std::move(config)), generation_(std::make_unique<Generation>(Generation{.given = std::move(options)})) {
  if (generation_->is_on(args())) {  // A mistake shows now, and not at the first evaluation.
    const GenerationSettings checked(generation_->options(args()), generative_of(model()).generation_defaults());
  } else if (args().log_generated_texts > 0) {
    logger().warn(
        "log_generated_texts has nothing to record while predict_with_generate is off or prediction_loss_only is on");
  }
}

Seq2SeqTrainer::~Seq2SeqTrainer() = default;

Metrics Seq2SeqTrainer::evaluate(const DataSource& dataset, const GenerationOptions& generation,
                                 const EvaluateOptions& options) {
  const ScopeExit call = value_scope(generation_->of_call, generation);
  return evaluate(dataset, options);
}

PredictionOutput Seq2SeqTrainer::predict(const DataSource& dataset, const GenerationOptions& generation,
                                         const EvaluateOptions& options) {
  const ScopeExit call = value_scope(generation_->of_call, generation);
  return predict(dataset, options);
}

ModelOutput Seq2SeqTrainer::prediction_step(const Batch& batch, const EvaluationPass& pass) {
  if (!generation_->is_on(args())) {
    return Trainer::prediction_step(batch, pass);
  }
  const std::vector<std::string>& names = args().label_names;
  const auto label_name = std::ranges::find_if(names, [&](const std::string& name) { return batch.contains(name); });
  ModelOutput output;
  std::optional<at::DisableRecordFunctionGuard> unwatched;
  if (label_name != names.end()) {
    output = compute_loss(batch);
    output.predictions.reset();
    output.prediction_ids.reset();
    output.labels = batch[*label_name];  // The model's own may be shifted to suit its logits.
    unwatched.emplace();                 // Attention maps are of that pass, and not of each step below.
  }
  const Generated generated =
      generate(generative_of(model()), without_targets(batch, names), generation_->options(args()));
  output.predictions = generated.tokens;
  output.extras.set(kGeneratedLengths, generated.lengths);
  if (generation_->texts != nullptr) {
    generation_->texts->add(output);
  }
  output.predictions = upload(generated.tokens, device(), at::kLong);
  output.extras.set(kGeneratedLengths, upload(generated.lengths, device(), at::kLong));
  output.extras.set("generated_scores", upload(generated.scores, device(), at::kFloat));
  return output;
}

PredictionOutput Seq2SeqTrainer::evaluation_loop(DataLoader& loader, const EvaluationPass& pass) {
  if (!generation_->is_on(args())) {
    return Trainer::evaluation_loop(loader, pass);
  }
  const GenerationOptions own = generation_->options(args());
  const GenerationOptions defaults = generative_of(model()).generation_defaults();
  EvaluationPass padded = pass;
  padded.prediction_padding = GenerationSettings(own, defaults).pad_token_id;

  const GenerationOptions ids = with_fallback(own, defaults);
  GeneratedTexts texts(args().log_generated_texts, {.decode = generation_->given.decode,
                                                    .eos_token_id = ids.eos_token_id,
                                                    .pad_token_id = ids.pad_token_id,
                                                    .other_eos_token_ids = ids.other_eos_token_ids});
  const ScopeExit collecting = value_scope(generation_->texts, &texts);
  PredictionOutput output = Trainer::evaluation_loop(loader, padded);
  if (const std::string text = texts.join(args().ddp_enabled ? Ranks::launched(args().ddp_timeout) : Ranks());
      !text.empty()) {
    log_text(fmt::format("{}{}generated_texts", pass.metric_key_prefix, pass.metric_key_prefix.empty() ? "" : "_"),
             text);
  }
  return output;
}

void refuse_unused_generation(const Trainer& trainer) {
  const TrainingArguments& args = trainer.args();
  if ((args.predict_with_generate || args.log_generated_texts > 0) &&
      dynamic_cast<const Seq2SeqTrainer*>(&trainer) == nullptr) {
    throw ArgumentError(fmt::format("{} is set, but this Trainer does not generate; use a Seq2SeqTrainer, or unset it",
                                    args.predict_with_generate ? "predict_with_generate" : "log_generated_texts"));
  }
}

}  // namespace stoker
