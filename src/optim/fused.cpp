#include <ATen/ops/_fused_adam.h>
#include <ATen/ops/_fused_adamw.h>
#include <ATen/ops/_fused_sgd.h>
#include <ATen/ops/scalar_tensor.h>
#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/optim/fused.h>

#include "core/range.h"
#include "optim/fused_optimizer.h"

namespace stoker {
namespace {

enum class Decay : uint8_t { InGradient, Decoupled };

class FusedAdam final : public FusedOptimizer {
 public:
  FusedAdam(const std::vector<ParameterGroup>& groups, const AdamOptions& options, Decay decay)
      : FusedOptimizer(groups, setup(options, decay)), options_(options), decay_(decay) {
    Range::below_one().check("Adam's beta1", options.beta1);
    Range::below_one().check("Adam's beta2", options.beta2);
    Range::above(0).check("Adam's epsilon", options.epsilon);
  }

 private:
  static Setup setup(const AdamOptions& options, Decay decay) {
    Setup result{.name = decay == Decay::Decoupled ? "adamw" : "adam",
                 .moment_names = {"exp_avg", "exp_avg_sq"},
                 .learning_rate = options.learning_rate,
                 .weight_decay = options.weight_decay};
    if (options.amsgrad) {
      result.moment_names.emplace_back("max_exp_avg_sq");
    }
    return result;
  }

  void run_kernel(const KernelCall& call) const override {
    const std::vector steps(call.parameters.size(),
                            at::scalar_tensor(call.step, call.parameters.front().options().dtype(at::kFloat)));
    const at::TensorList maxima = options_.amsgrad ? call.moments[2] : at::TensorList();
    const auto run = [&](const auto&... arguments) {
      decay_ == Decay::Decoupled ? at::_fused_adamw_(arguments...) : at::_fused_adam_(arguments...);
    };
    run(call.parameters, call.gradients, call.moments[0], call.moments[1], maxima, steps, call.learning_rate,
        options_.beta1, options_.beta2, call.weight_decay, options_.epsilon, options_.amsgrad, /*maximize=*/false,
        call.grad_scale);
  }

  AdamOptions options_;
  Decay decay_;
};

class FusedSgd final : public FusedOptimizer {
 public:
  FusedSgd(const std::vector<ParameterGroup>& groups, const SgdOptions& options)
      : FusedOptimizer(groups, {.name = "sgd",
                                .moment_names = std::vector<std::string>(options.momentum != 0 ? 1 : 0, "momentum"),
                                .learning_rate = options.learning_rate,
                                .weight_decay = options.weight_decay}),
        options_(options) {
    Range::at_least(0).check("SGD's momentum", options.momentum);
    Range::between(0, 1).check("SGD's dampening", options.dampening);
    if (options.nesterov && (options.momentum == 0 || options.dampening != 0)) {
      throw ArgumentError(fmt::format("nesterov needs a momentum above 0 and no dampening, but they are {} and {}",
                                      options.momentum, options.dampening));
    }
  }

 private:
  void run_kernel(const KernelCall& call) const override {
    at::_fused_sgd_(call.parameters, call.gradients, call.moments.empty() ? at::TensorList() : call.moments[0],
                    call.weight_decay, options_.momentum, call.learning_rate, options_.dampening, options_.nesterov,
                    /*maximize=*/false, /*is_first_step=*/call.step == 1 && !call.moments.empty(), call.grad_scale);
  }

  SgdOptions options_;
};

}  // namespace

std::shared_ptr<Optimizer> adamw(const std::vector<ParameterGroup>& groups, const AdamOptions& options) {
  return std::make_shared<FusedAdam>(groups, options, Decay::Decoupled);
}

std::shared_ptr<Optimizer> adam(const std::vector<ParameterGroup>& groups, const AdamOptions& options) {
  return std::make_shared<FusedAdam>(groups, options, Decay::InGradient);
}

std::shared_ptr<Optimizer> sgd(const std::vector<ParameterGroup>& groups, const SgdOptions& options) {
  return std::make_shared<FusedSgd>(groups, options);
}

}  // namespace stoker
