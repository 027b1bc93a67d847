#include <ATen/ops/_fused_sgd.h>
#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/optim/fused.h>

#include "core/messages/range.h"
#include "optim/fused_optimizer.h"
#include "runtime/device/widened.h"
#include "torch_compat/known_bugs.h"

namespace stoker {
namespace {

class SgdRule final : public UpdateRule {
 public:
  explicit SgdRule(const SgdOptions& options) : options_(options) {
    Range::at_least(0).check("SGD's momentum", options.momentum);
    Range::between(0, 1).check("SGD's dampening", options.dampening);
    if (options.nesterov && (options.momentum == 0 || options.dampening != 0)) {
      throw ArgumentError(fmt::format("nesterov needs a momentum above 0 and no dampening, but they are {} and {}",
                                      options.momentum, options.dampening));
    }
  }

  std::vector<std::string> moment_names() const override {
    return options_.momentum != 0 ? std::vector<std::string>{"momentum"} : std::vector<std::string>();
  }

  /// Dampening does not apply to the first step, so the host must know which step that is.
  bool can_step_on_device() const override { return options_.dampening == 0; }

  bool run_kernel(const KernelCall& call) const override {
    const at::Tensor& first = call.parameters.front();
    const bool is_faulty =
        !kFusedSgdHandles16BitsOnCpu && first.is_cpu() && at::isReducedFloatingType(first.scalar_type());
    if (is_faulty || !call.has_aten_kernel("aten::_fused_sgd_")) {
      return false;
    }
    call.with_learning_rate([&](const auto& learning_rate) {
      at::_fused_sgd_(call.parameters, call.gradients, call.moments.empty() ? at::TensorList() : call.moments[0],
                      call.weight_decay, options_.momentum, learning_rate, options_.dampening, options_.nesterov,
                      /*maximize=*/false, /*is_first_step=*/call.step == 1 && !call.moments.empty(), call.grad_scale,
                      call.skip);
    });
    return true;
  }

  std::vector<at::Tensor> plain_update(const KernelCall& call, size_t i, const at::Tensor& gradient) const override {
    const at::Tensor parameter = widened(call.parameters[i]);
    const at::Tensor slope = gradient.add(parameter, call.weight_decay);
    const auto descend = [&](const at::Tensor& direction) {
      // The CPU rounds once here, as its fused kernel does.
      return parameter.is_cpu() ? parameter.sub(direction, call.learning_rate)
                                : parameter.sub(call.times_learning_rate(direction));
    };
    if (call.moments.empty()) {
      return {descend(slope)};
    }
    const at::Tensor momentum =
        call.step == 1 ? slope : widened(call.moments[0][i]).mul(options_.momentum).add(slope, 1 - options_.dampening);
    return {descend(options_.nesterov ? slope.add(momentum, options_.momentum) : momentum), momentum};
  }

 private:
  SgdOptions options_;
};

}  // namespace

std::shared_ptr<Optimizer> sgd(const std::vector<ParameterGroup>& groups, const SgdOptions& options) {
  return fused_optimizer("sgd", groups, options, std::make_shared<SgdRule>(options));
}

}  // namespace stoker
