#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include <stoker/train/trainer.h>

#include "eval/loss_meter.h"
#include "runtime/scopes.h"
#include "train/buffer_guard.h"
#include "train/optimization.h"
#include "train/pending_update.h"

namespace stoker {

/// The micro-batches of one step, and the update that they come to.
///
/// A model tells its item count only after its forward pass, so the window's total is not known in advance. Each
/// micro-batch is weighted as if all were like the first, and the sum is put right at the end.
class UpdateWindow {
 public:
  using TrainingStep = std::function<ModelOutput(const Batch&)>;

  UpdateWindow(Model& model, const Optimization& optimization, const TrainingArguments& args,
               TrainingStep training_step);

  void open(int64_t size);
  bool is_open() const { return size_ > 0; }
  bool is_full() const { return std::ssize(batches_) >= size_; }
  int64_t num_batches() const { return std::ssize(batches_); }
  int64_t num_samples() const;

  /// Runs the training step on the batch.
  void add(const Batch& batch);
  void backward(const ModelOutput& output, const BackwardOptions& options);
  void average_gradients();
  /// Whether the window has items, and its losses, buffers and gradients are finite.
  bool is_fit_for_update();
  void update(std::string_view optimizer, const Closure& closure);
  at::Tensor replay();

  const LossMeter& losses() const { return losses_; }
  StepOutput result() const;
  /// Frees the gradients and batches. After a non-finite value, it also puts the buffers back.
  void close();
  /// Closes a window that will not be finished, as if it had never been opened.
  void discard();

 private:
  /// One run through the window's micro-batches.
  struct Pass {
    double reference_items = 0;
    double weighted_loss = 0;
    double weight = 0;
  };
  struct MicroBatch {
    const Batch* batch = nullptr;
    bool called_backward = false;
    std::optional<double> weight{};
  };

  LossMeter run_micro_batch(const Batch& batch);
  void clear_gradients();
  std::optional<double> objective() const;

  const Optimization* optimization_;
  const TrainingArguments* args_;
  TrainingStep training_step_;
  std::vector<at::Tensor> model_parameters_;
  at::Device device_;
  BufferGuard buffers_;
  std::vector<PendingUpdate> pending_;

  int64_t size_ = 0;
  std::vector<Batch> batches_;
  TensorDict rng_at_open_;
  Pass pass_;
  MicroBatch current_;
  LossMeter losses_;
  std::vector<std::optional<double>> norms_;  // One for each optimizer.
  bool non_finite_ = false;
  bool updated_ = false;
};

}  // namespace stoker
