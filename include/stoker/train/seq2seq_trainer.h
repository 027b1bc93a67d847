#pragma once

#include <memory>

#include <stoker/eval/generation.h>
#include <stoker/eval/text_metrics.h>
#include <stoker/train/trainer.h>

namespace stoker {

struct Seq2SeqOptions {
  /// For `log_generated_texts`. Unset records the ids.
  DecodeText decode{};
  /// Wins over the model's defaults, and gives way to `generation_max_length` and `generation_num_beams`.
  GenerationOptions generation{};
};

/// A Trainer whose predictions are generated tokens, under `predict_with_generate`. The model, or the module behind it,
/// must then be `Generative`. The extras "generated_lengths" and "generated_scores" hold the rest of `Generated`.
class Seq2SeqTrainer : public Trainer {
 public:
  explicit Seq2SeqTrainer(TrainerConfig config, Seq2SeqOptions options = {});
  ~Seq2SeqTrainer() override;

  using Trainer::evaluate;
  using Trainer::predict;
  /// These two generate without `predict_with_generate` too. What `generation` sets wins over the arguments, for this
  /// call only.
  Metrics evaluate(const DataSource& dataset, const GenerationOptions& generation, const EvaluateOptions& options = {});
  PredictionOutput predict(const DataSource& dataset, const GenerationOptions& generation,
                           const EvaluateOptions& options = {});

 protected:
  /// `compute_loss` where the batch has labels, and then `generate` on the batch without them.
  ModelOutput prediction_step(const Batch& batch, const EvaluationPass& pass) override;
  PredictionOutput evaluation_loop(DataLoader& loader, const EvaluationPass& pass) override;

 private:
  struct Generation;

  std::unique_ptr<Generation> generation_;
};

}  // namespace stoker
