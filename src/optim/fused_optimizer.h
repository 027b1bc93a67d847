#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <stoker/optim/optimizer.h>

#include "optim/parameter_state.h"
#include "optim/state_heir.h"
#include "runtime/device/device_scalar.h"
#include "runtime/distributed/ranks.h"

namespace stoker {

/// Manages the groups, state, layouts and shards of each of Stoker's own optimizers. The arithmetic is in their rules.
class FusedOptimizer final : public Optimizer, public StateHeir {
 public:
  struct Setup {
    std::string name;
    double learning_rate;
    double weight_decay;
    std::function<SharedRule(const at::Tensor& parameter)> rule_for;
  };
  /// Gives every rank the values that `from_rank` has in these tensors.
  using Broadcast = std::function<void(const std::vector<at::Tensor>& tensors, int64_t from_rank)>;

  FusedOptimizer(const std::vector<ParameterGroup>& groups, Setup setup);

  std::vector<double> learning_rates() const override;
  void set_lr_factor(double factor) override { lr_factor_ = factor; }
  void set_training(bool training) override;
  /// With sharded state, it saves this rank's shard.
  void save_state(SavedState& state) const override;
  /// Takes the whole state, or this rank's shard.
  void load_state(const SavedState& state) override;
  bool inherit_state(Optimizer& earlier) override;
  /// Returns the trainable parameters that have a moment of that name.
  std::vector<at::Tensor> parameters_with(const std::string& moment) const;

  // These do the work of `gradient_norm` and `step` for parameters on one accelerator, without synchronizing with it.
  std::optional<DeviceScalar> gradient_norm_on_device();
  bool can_step_on_device() const;
  /// `is_due` is 1 or 0. If it is 0, nothing changes, not even the step counts. Call `share_weights` afterwards.
  void step_on_device(const DeviceScalar& grad_norm, double max_grad_norm, const DeviceScalar& is_due);
  /// Makes `step_on_device` read its learning rates from the device, where they keep their address. They are those for
  /// `lr_factors[choice]`, and must be uploaded again before each step.
  void upload_learning_rates(const std::vector<double>& lr_factors, const DeviceScalar& choice, at::Device device);
  void drop_uploaded_learning_rates() { uploaded_learning_rates_.reset(); }
  double lr_factor() const { return lr_factor_; }

  /// From now on, this rank keeps only its share of the state (ZeRO stage 1). Steps need `broadcast` to be alive.
  void shard(const Ranks& ranks, std::weak_ptr<const Broadcast> broadcast);
  bool is_sharded() const { return !ranks_.is_alone(); }
  /// Gives every rank the parts of the parameters that the others have updated.
  void share_weights() const;
  /// Every rank must call it. On rank 0, it returns what `save_state` would without sharding.
  SavedState gather_state() const;

 private:
  struct Group {
    double learning_rate;
    double weight_decay;
    /// This list includes frozen parameters.
    std::vector<at::Tensor> parameters{};
    std::vector<ParameterState> states{};
  };

  bool update(double grad_factor, const StepOptions& options) override;
  /// With `counts_on_device`, the calls' step counts are the states' own tensors, which the caller must advance.
  std::vector<KernelCall> plan_calls(bool counts_on_device, StandIns& stand_ins);
  std::vector<const ParameterState*> all_states() const;
  void place_new_states();
  std::shared_ptr<const Broadcast> require_broadcast() const;
  JsonObject saved_values(const std::vector<double>& steps) const;

  Setup setup_;
  std::vector<Group> groups_;
  double lr_factor_ = 1.0;
  at::Tensor uploaded_learning_rates_;
  bool has_training_weights_ = false;
  bool is_training_ = false;
  Ranks ranks_;
  std::weak_ptr<const Broadcast> broadcast_;
};

/// `options` has the learning rate and the weight decay. `rule` is a rule, or a function that chooses a parameter's.
template <class Rule>
std::shared_ptr<Optimizer> fused_optimizer(std::string name, const std::vector<ParameterGroup>& groups,
                                           const auto& options, Rule rule) {
  FusedOptimizer::Setup setup{std::move(name), options.learning_rate, options.weight_decay, {}};
  if constexpr (std::is_convertible_v<Rule, SharedRule>) {
    setup.rule_for = [rule = SharedRule(std::move(rule))](const at::Tensor& /*parameter*/) { return rule; };
  } else {
    setup.rule_for = std::move(rule);
  }
  return std::make_shared<FusedOptimizer>(groups, std::move(setup));
}

}  // namespace stoker
