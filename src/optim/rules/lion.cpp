#include "core/messages/range.h"
#include "optim/fused_optimizer.h"
#include "optim/rules/factories.h"
#include "runtime/device/widened.h"

namespace stoker {
namespace {

/// Implements Lion (Chen et al., 2023), which moves every weight by the same amount.
class LionRule final : public UpdateRule {
 public:
  explicit LionRule(std::array<double, 2> betas)
      : beta1_(Range::between(0, 1).check("Lion's beta1", betas[0])),
        beta2_(Range::between(0, 1).check("Lion's beta2", betas[1])) {}

  std::vector<std::string> moment_names() const override { return {"exp_avg"}; }

  std::vector<at::Tensor> plain_update(const KernelCall& call, size_t i, const at::Tensor& gradient) const override {
    const at::Tensor exp_avg = widened(call.moments[0][i]);
    const at::Tensor direction = exp_avg.lerp(gradient, 1 - beta1_).sign_();
    return {call.decayed(i).sub(call.times_learning_rate(direction)), exp_avg.lerp(gradient, 1 - beta2_)};
  }

 private:
  double beta1_;
  double beta2_;
};

}  // namespace

std::shared_ptr<Optimizer> make_lion(OptionReader& read, const std::vector<ParameterGroup>& groups,
                                     const OptimizerDefaults& defaults) {
  const auto rule = std::make_shared<LionRule>(read_numbers<2>(read, "betas", {0.9, 0.99}));
  return fused_optimizer("lion", groups, read_rates(read, defaults), rule);
}

}  // namespace stoker
