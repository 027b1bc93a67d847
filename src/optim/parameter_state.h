#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <stoker/core/tensor_dict.h>

#include "optim/partition.h"
#include "optim/rules/update_rule.h"

namespace stoker {

using SharedRule = std::shared_ptr<const UpdateRule>;
/// Each pair is a non-dense view and the dense copy that is updated in its place.
using StandIns = std::vector<std::pair<at::Tensor, at::Tensor>>;

/// Holds an optimizer's step count and moments for one parameter, or for this rank's part of it.
class ParameterState {
 public:
  ParameterState(at::Tensor parameter, SharedRule rule) : parameter_(std::move(parameter)), rule_(std::move(rule)) {}

  const at::Tensor& parameter() const { return parameter_; }
  const UpdateRule& rule() const { return *rule_; }
  /// It is 0 on a rank that has no part. It may wait for the device.
  int64_t steps_taken() const { return step_on_device_.defined() ? step_on_device_.item<int64_t>() : step_; }
  /// Takes the step count and the moments of `earlier`, unless its rule has other moments. Returns whether it did.
  bool inherit(const ParameterState& earlier);

  /// Adds the parameter to the call that suits it, or to a new one, unless it has no gradient.
  void add_to(std::vector<KernelCall>& calls, bool counts_on_device, StandIns& stand_ins);
  void set_training(bool training);

  /// Names each moment `prefix` and its own name.
  void save(const std::string& prefix, TensorDict& tensors) const;
  /// Takes the moments of the whole parameter, or with `is_shard` those of this rank's part.
  void load(int64_t step, const std::string& prefix, const TensorDict& tensors, bool is_shard);

  const Partition& partition() const { return partition_; }
  /// Keeps only the moments of the part that `rank` has. They must be whole until now.
  void place(const Partition& partition, int64_t rank);
  /// Returns a view of the real numbers that `rank` updates, or an undefined tensor. Autograd does not notice a change.
  at::Tensor weights_of(int64_t rank) const;
  /// Joins what `save` gave on each rank.
  TensorDict join(const std::vector<TensorDict>& shards) const;

 private:
  struct Form {
    at::ScalarType dtype;
    at::Device device;
    std::vector<int64_t> strides;
  };

  void fit_moments_to(const at::Tensor& target);
  at::Tensor own_part_of(const at::Tensor& whole) const { return partition_.part_of(whole, rank_); }
  /// Returns this rank's part of a moment of the whole parameter.
  at::Tensor own_part_of_moment(const at::Tensor& moment) const;

  at::Tensor parameter_;
  SharedRule rule_;
  Partition partition_;
  int64_t rank_ = 0;
  int64_t step_ = 0;
  at::Tensor step_on_device_;        // It replaces `step_` while only the device knows which steps it skipped.
  std::vector<at::Tensor> moments_;  // They are created at the first step.
  std::optional<Form> made_for_;
};

}  // namespace stoker
