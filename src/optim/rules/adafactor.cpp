#include <cmath>

#include <ATen/ops/zeros.h>

#include "core/messages/range.h"
#include "optim/fused_optimizer.h"
#include "optim/rules/factories.h"
#include "runtime/device/widened.h"

namespace stoker {
namespace {

at::Tensor root_mean_square(const at::Tensor& values) {
  return values.norm().div(std::sqrt(static_cast<double>(values.numel())));
}

/// Implements Adafactor (Shazeer and Stern, 2018) as `transformers` does. It keeps the means of the squared gradients
/// over the rows and over the columns of a matrix, in place of each one.
class AdafactorRule final : public UpdateRule {
 public:
  explicit AdafactorRule(OptionReader& read)
      : epsilons_(read_numbers<2>(read, "eps", {1e-30, 1e-3})),
        clip_threshold_(Range::above(0).check("Adafactor's clip_threshold", read.get("clip_threshold", 1.0))),
        decay_rate_(Range::between(-1, 0).check("Adafactor's decay_rate", read.get("decay_rate", -0.8))),
        beta1_(Range::below_one().check("Adafactor's beta1", read.get("beta1", 0.0))),
        scales_parameter_(read.get("scale_parameter", false)) {
    Range::above(0).check("Adafactor's first eps", epsilons_[0]);
    Range::at_least(0).check("Adafactor's second eps", epsilons_[1]);
  }

  std::vector<std::string> moment_names() const override {
    std::vector<std::string> names = {"exp_avg_sq_row", "exp_avg_sq_col", "exp_avg"};
    names.resize(beta1_ > 0 ? 3 : 2);
    return names;
  }

  /// A vector is not factored. Its squares are all in the first moment, and the second is empty.
  std::vector<at::Tensor> initial_moments(const at::Tensor& parameter) const override {
    const auto zeros = [&](at::IntArrayRef sizes) {
      return at::zeros(sizes, parameter.options().dtype(at::promote_types(parameter.scalar_type(), at::kFloat)));
    };
    std::vector<at::Tensor> moments = parameter.dim() > 1 ? std::vector{zeros(parameter.select(-1, 0).sizes()),
                                                                        zeros(parameter.select(-2, 0).sizes())}
                                                          : std::vector{zeros(parameter.sizes()), zeros({0})};
    if (beta1_ > 0) {
      moments.push_back(zeros(parameter.sizes()));
    }
    return moments;
  }

  bool is_elementwise() const override { return false; }

  std::vector<at::Tensor> plain_update(const KernelCall& call, size_t i, const at::Tensor& gradient) const override {
    const at::Tensor share = call.steps[i].to(gradient.scalar_type()).pow(decay_rate_);
    const at::Tensor squares = gradient.square().add_(epsilons_[0]);
    const bool is_factored = gradient.dim() > 1;
    const at::Tensor rows = call.moments[0][i].lerp(is_factored ? squares.mean(-1) : squares, share);
    const at::Tensor columns = is_factored ? call.moments[1][i].lerp(squares.mean(-2), share) : call.moments[1][i];
    at::Tensor update = is_factored
                            ? gradient.mul(rows.rsqrt().mul_(rows.mean(-1, /*keepdim=*/true).sqrt()).unsqueeze(-1))
                                  .mul_(columns.rsqrt().unsqueeze(-2))
                            : gradient.mul(rows.rsqrt());
    update = call.times_learning_rate(update.div_(root_mean_square(update).div(clip_threshold_).clamp_min(1)));

    const at::Tensor parameter = widened(call.parameters[i]);
    at::Tensor decayed = call.decayed(i);
    if (scales_parameter_) {
      const at::Tensor scale = root_mean_square(parameter).clamp_min(epsilons_[1]);
      update.mul_(scale);
      decayed = parameter.lerp(decayed, scale);
    }
    if (beta1_ == 0) {
      return {decayed.sub(update), rows, columns};
    }
    update = call.moments[2][i].lerp(update, 1 - beta1_);
    return {decayed.sub(update), rows, columns, update};
  }

 private:
  std::array<double, 2> epsilons_;
  double clip_threshold_;
  double decay_rate_;
  double beta1_;
  bool scales_parameter_;
};

}  // namespace

std::shared_ptr<Optimizer> make_adafactor(OptionReader& read, const std::vector<ParameterGroup>& groups,
                                          const OptimizerDefaults& defaults) {
  return fused_optimizer("adafactor", groups, read_rates(read, defaults), std::make_shared<AdafactorRule>(read));
}

}  // namespace stoker
