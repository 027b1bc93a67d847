#include <ATen/ops/lerp.h>
#include <ATen/ops/ones_like.h>
#include <ATen/ops/where.h>
#include <ATen/ops/zeros.h>
#include <ATen/ops/zeros_like.h>

#include "core/messages/range.h"
#include "optim/fused_optimizer.h"
#include "optim/rules/factories.h"
#include "runtime/device/widened.h"

namespace stoker {
namespace {

/// Implements schedule-free AdamW (Defazio et al., 2024). The iterate z takes the steps, x is its running average, and
/// gradients are taken at a point between the two.
///
/// The reference implementation recovers x from that point, which rounds. Here x is kept, so that neither an evaluation
/// nor a step that is undone changes a bit.
class ScheduleFreeRule final : public UpdateRule {
 public:
  ScheduleFreeRule(const AdamOptions& options, OptionReader& read)
      : options_(options),
        step_power_(Range::at_least(0).check("the option r", read.get("r", 0.0))),
        lr_power_(Range::at_least(0).check("weight_lr_power", read.get("weight_lr_power", 2.0))) {
    Range::between(0, 1).check("schedule-free AdamW's beta1", options.beta1);
    Range::below_one().check("schedule-free AdamW's beta2", options.beta2);
    Range::above(0).check("schedule-free AdamW's epsilon", options.epsilon);
  }

  std::vector<std::string> moment_names() const override { return {"x", "z", "exp_avg_sq", "lr_max", "count"}; }

  std::vector<at::Tensor> initial_moments(const at::Tensor& parameter) const override {
    const at::TensorOptions wide = parameter.options().dtype(at::promote_types(parameter.scalar_type(), at::kFloat));
    const auto copy = [&] { return parameter.detach().to(wide, /*non_blocking=*/false, /*copy=*/true); };
    return {copy(), copy(), at::zeros_like(parameter, wide), at::zeros({}, wide), at::zeros({}, wide)};
  }

  std::vector<at::Tensor> plain_update(const KernelCall& call, size_t i, const at::Tensor& gradient) const override {
    const auto moment = [&](Moment which) { return call.moments[which][i]; };
    const at::Tensor exp_avg_sq = moment(ExpAvgSq).lerp(gradient.square(), 1 - options_.beta2);
    const at::Tensor spread = exp_avg_sq.div(call.bias_correction(i, options_.beta2)).sqrt_().add_(options_.epsilon);
    const at::Tensor z =
        moment(Z).sub(call.times_learning_rate(gradient.div(spread).add_(call.parameters[i], call.weight_decay)));

    // A step's weight in the average is step^r * lr_max^weight_lr_power. `count` is the sum of all weights over the
    // latest one, which stays exact in float32 where that sum would not.
    const at::Tensor lr_max = moment(LrMax).maximum(call.times_learning_rate(at::ones_like(moment(LrMax))));
    const at::Tensor earlier = at::where(lr_max.gt(0), moment(LrMax).div(lr_max), 0).pow(lr_power_);
    const at::Tensor count =
        moment(Count).mul(earlier).mul(call.steps[i].sub(1).div(call.steps[i]).pow(step_power_)).add(1);
    const at::Tensor x = moment(X).lerp(z, count.reciprocal());
    return {between(x, z), x, z, exp_avg_sq, lr_max, count};
  }

  bool has_training_weights() const override { return true; }

  /// Outside training the parameter is the truth. Weights that were loaded or edited there move x and z alike.
  void set_training(bool training, const at::Tensor& parameter, const std::vector<at::Tensor>& moments) const override {
    if (training) {
      // The average may have more bits than the parameter, so it is rounded first.
      const at::Tensor edits = widened(parameter).sub(moments[X].to(parameter.scalar_type()));
      moments[X].add_(edits);
      moments[Z].add_(edits);
    }
    parameter.copy_(training ? between(moments[X], moments[Z]) : moments[X]);
  }

 private:
  enum Moment : uint8_t {
    X,
    Z,
    ExpAvgSq,
    LrMax,
    Count
  };  // NOLINT(cppcoreguidelines-use-enum-class): they are indices.

  at::Tensor between(const at::Tensor& x, const at::Tensor& z) const { return x.lerp(z, 1 - options_.beta1); }

  AdamOptions options_;
  double step_power_;
  double lr_power_;
};

}  // namespace

std::shared_ptr<Optimizer> make_schedule_free_adamw(OptionReader& read, const std::vector<ParameterGroup>& groups,
                                                    const OptimizerDefaults& defaults) {
  const AdamOptions options = read_adam(read, defaults);
  return fused_optimizer("schedule_free_adamw", groups, options, std::make_shared<ScheduleFreeRule>(options, read));
}

}  // namespace stoker
