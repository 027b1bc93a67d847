#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include <nlohmann/json.hpp>

#include "runtime/distributed/ranks.h"
#include "train/parallel/gradient_reducer.h"
#include "train/parallel/in_place_watch.h"
#include "train/parallel/strategy.h"

namespace stoker {

/// DDP: every rank holds the whole model, and gradients are all-reduced.
///
/// Before the update, the ranks must know one another's *layout*: which parameters have gradients, which loss terms
/// there are, and which optimizer is next. It seldom changes, so each rank remembers those of the previous step, and
/// sends only a flag that says whether its own has changed. On the CPU that flag travels in the all-reduce of the
/// step's totals, which leaves `agree` as a step's only exchange between the hosts.
class DataParallel : public ParallelStrategy {
 public:
  DataParallel(const Ranks& ranks, Model& model, const TrainingArguments& args, at::Device device,
               const Logger& logger);

  void broadcast_weights() override;
  void set_optimizers(const std::vector<NamedOptimizer>& optimizers) override;
  int64_t most_batches(int64_t own, int64_t wanted, bool is_length_exact) override;
  void begin_overlap(const std::function<DeviceScalar()>& to_item_sums) override;
  void note_backward() override;
  void check_for_gradient_edits(bool called_backward) override;
  void end_overlap() override;
  std::optional<size_t> reduce_gradients(std::optional<size_t> optimizer, const GradientScale& scale,
                                         StepTotals& totals) override;
  void end_step() override;
  Requests agree(const Requests& own) override;
  Requests requests_in_force(const Requests& /*own*/, const Requests& last_agreed) const override {
    return last_agreed;
  }

 protected:
  const Ranks& ranks() const { return ranks_; }
  ProcessGroup& group() const { return *group_; }

 private:
  /// A CUDA graph replays the backward pass without its hooks.
  bool can_overlap() const { return !args_->cuda_graphs || device_.is_cpu(); }

  /// It has an entry for each rank.
  using Layouts = std::vector<nlohmann::json>;

  nlohmann::json own_layout(std::optional<size_t> optimizer, const StepTotals& totals) const;
  /// Brings `layouts` up to date, and returns the totals of all ranks.
  StepTotals exchange(const nlohmann::json& layout, const StepTotals& own, Layouts& layouts);
  /// Returns nothing where any rank passes `has_changed`.
  std::optional<StepTotals> all_reduce_totals(const StepTotals& own, const Layouts& layouts, bool has_changed);
  std::optional<size_t> agree_on_turn(const Layouts& layouts);

  Ranks ranks_;
  Model* model_;
  const TrainingArguments* args_;
  at::Device device_;
  std::unique_ptr<ProcessGroup> group_;
  std::deque<GradientReducer> reducers_;  // There is one for each optimizer.

  bool is_overlapping_ = false;
  std::optional<InPlaceWatch> since_backward_;

  /// A step may reduce several times, as a GAN's does, and each time has its own layouts.
  std::vector<Layouts> layouts_;
  size_t reductions_in_step_ = 0;
  /// It is false where the application pushes the batches.
  bool reads_batches_ = false;
  std::function<int64_t()> wait_for_most_batches_;
  /// These ranks have, in this step, joined an update which their own `training_step` did not make.
  std::vector<bool> followed_;
  int64_t source_rank_ = 0;
};

}  // namespace stoker
