#include "optim/rules/adam.h"

#include <ATen/ops/_fused_adam.h>
#include <ATen/ops/_fused_adamw.h>

#include "core/messages/range.h"
#include "optim/fused_optimizer.h"
#include "runtime/device/widened.h"

namespace stoker {

AdamRule::AdamRule(const AdamOptions& options, Decay decay) : options_(options), decay_(decay) {
  Range::below_one().check("Adam's beta1", options.beta1);
  Range::below_one().check("Adam's beta2", options.beta2);
  Range::above(0).check("Adam's epsilon", options.epsilon);
}

std::vector<std::string> AdamRule::moment_names() const {
  std::vector<std::string> names = {"exp_avg", "exp_avg_sq", "max_exp_avg_sq"};
  names.resize(options_.amsgrad ? 3 : 2);
  return names;
}

const fused::AdamKernel* AdamRule::own_kernel(const KernelCall& call) const {
  const fused::AdamKernel* kernel = fused::find_kernel(&fused::DeviceKernels::adam, call.parameters);
  return kernel != nullptr && call.step && !options_.amsgrad && kernel->accepts(call.gradients) ? kernel : nullptr;
}

fused::AdamKernel::Settings AdamRule::settings_for(const KernelCall& call) const {
  return {.step = call.step.value_or(0),
          .learning_rate = call.learning_rate,
          .beta1 = options_.beta1,
          .beta2 = options_.beta2,
          .epsilon = options_.epsilon,
          .weight_decay = call.weight_decay,
          .decouples_decay = decay_ == Decay::Decoupled,
          .grad_scale = call.grad_scale.value_or(at::Tensor())};
}

bool AdamRule::run_kernel(const KernelCall& call) const {
  if (const fused::AdamKernel* kernel = own_kernel(call)) {
    kernel->update(call.parameters, call.gradients, call.moments[0], call.moments[1], settings_for(call));
    return true;
  }
  if (!call.has_aten_kernel(decay_ == Decay::Decoupled ? "aten::_fused_adamw_" : "aten::_fused_adam_")) {
    return false;
  }
  const at::TensorList maxima = options_.amsgrad ? call.moments[2] : at::TensorList();
  const auto run = [&](const auto&... arguments) {
    decay_ == Decay::Decoupled ? at::_fused_adamw_(arguments...) : at::_fused_adam_(arguments...);
  };
  call.with_learning_rate([&](const auto& learning_rate) {
    run(call.parameters, call.gradients, call.moments[0], call.moments[1], maxima, call.steps, learning_rate,
        options_.beta1, options_.beta2, call.weight_decay, options_.epsilon, options_.amsgrad, /*maximize=*/false,
        call.grad_scale, call.skip);
  });
  return true;
}

std::vector<at::Tensor> AdamRule::plain_update(const KernelCall& call, size_t i, const at::Tensor& gradient) const {
  return update_from(call, i, gradient, widened(call.moments[0][i]), widened(call.moments[1][i]));
}

std::vector<at::Tensor> AdamRule::update_from(const KernelCall& call, size_t i, const at::Tensor& gradient,
                                              const at::Tensor& exp_avg, const at::Tensor& exp_avg_sq) const {
  const bool shrinks = decay_ == Decay::Decoupled;
  const at::Tensor parameter = shrinks ? call.decayed(i) : widened(call.parameters[i]);
  const at::Tensor slope = shrinks ? gradient : gradient.add(parameter, call.weight_decay);
  std::vector<at::Tensor> updated = {parameter, exp_avg.lerp(slope, 1 - options_.beta1),
                                     exp_avg_sq.lerp(slope.square(), 1 - options_.beta2)};
  if (options_.amsgrad) {
    updated.push_back(updated[2].maximum(call.moments[2][i]));
  }
  const at::Tensor spread = updated.back().div(call.bias_correction(i, options_.beta2)).sqrt().add(options_.epsilon);
  updated[0] =
      parameter.addcdiv(call.times_learning_rate(updated[1].div(call.bias_correction(i, options_.beta1))), spread, -1);
  return updated;
}

std::shared_ptr<Optimizer> adamw(const std::vector<ParameterGroup>& groups, const AdamOptions& options) {
  return fused_optimizer("adamw", groups, options, std::make_shared<AdamRule>(options));
}

std::shared_ptr<Optimizer> adam(const std::vector<ParameterGroup>& groups, const AdamOptions& options) {
  return fused_optimizer("adam", groups, options, std::make_shared<AdamRule>(options, AdamRule::Decay::InGradient));
}

}  // namespace stoker
