#include <algorithm>

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/zeros.h>

#include "kernels/quantized_moments.h"
#include "optim/fused_optimizer.h"
#include "optim/rules/adam.h"
#include "optim/rules/factories.h"

namespace stoker {
namespace {

/// Smaller parameters, such as biases and norms, would save little, and are the most sensitive.
constexpr int64_t kLeastQuantizedElements = 4096;

/// Implements AdamW with the moments of quantized_moments.h. The codes have a row for each block, and follow the
/// parameter's logical order, so that a checkpoint suits any layout.
class Adam8BitRule final : public UpdateRule {
 public:
  explicit Adam8BitRule(const AdamOptions& options) : adam_(options) {}

  std::vector<std::string> moment_names() const override { return {"exp_avg_codes", "exp_avg_sq_codes", "scales"}; }

  std::vector<at::Tensor> initial_moments(const at::Tensor& parameter) const override {
    const int64_t blocks = (parameter.numel() + kMomentBlock - 1) / kMomentBlock;
    const auto zeros = [&](int64_t width, at::ScalarType dtype) {
      return at::zeros({blocks, width}, parameter.options().dtype(dtype));
    };
    return {zeros(kMomentBlock, at::kChar), zeros(kMomentBlock, at::kByte), zeros(2, at::kFloat)};
  }

  bool is_elementwise() const override { return false; }

  bool run_kernel(const KernelCall& call) const override {
    const fused::AdamKernel* kernel = adam_.own_kernel(call);
    if (kernel == nullptr) {
      return false;
    }
    std::vector<at::Tensor> parameters;
    std::vector<at::Tensor> gradients;
    for (size_t i = 0; i < call.parameters.size(); ++i) {
      parameters.push_back(call.parameters[i].contiguous());
      gradients.push_back(call.gradients[i].contiguous());
    }
    kernel->update_8bit(parameters, gradients, call.moments[0], call.moments[1], call.moments[2],
                        adam_.settings_for(call));
    for (size_t i = 0; i < parameters.size(); ++i) {
      call.parameters[i].copy_(parameters[i]);  // It does nothing where the two are the same.
    }
    return true;
  }

  std::vector<at::Tensor> plain_update(const KernelCall& call, size_t i, const at::Tensor& gradient) const override {
    const at::Tensor& scales = call.moments[2][i];
    const int64_t elements = gradient.numel();
    const auto from_blocks = [&](const at::Tensor& blocks) {
      return blocks.view(-1).narrow(0, 0, elements).view(gradient.sizes()).to(gradient.scalar_type());
    };
    const auto to_blocks = [&](const at::Tensor& values) {
      return at::constant_pad_nd(values.reshape(-1), {0, call.moments[0][i].numel() - elements})
          .view({-1, kMomentBlock});
    };
    const at::Tensor mean_root = call.moments[0][i].to(at::kFloat).div_(kLargestMeanCode);
    const at::Tensor square_root = call.moments[1][i].to(at::kFloat).div_(kLargestSquareCode);
    const std::vector<at::Tensor> updated =
        adam_.update_from(call, i, gradient, from_blocks(mean_root.abs().mul_(mean_root).mul_(scales.narrow(1, 0, 1))),
                          from_blocks(square_root.square_().square_().mul_(scales.narrow(1, 1, 1))));

    const at::Tensor mean = to_blocks(updated[1]);
    const at::Tensor square = to_blocks(updated[2]);
    const at::Tensor mean_scale = mean.abs().amax(1, /*keepdim=*/true).clamp_min(kLeastMomentScale);
    const at::Tensor square_scale = square.amax(1, /*keepdim=*/true).clamp_min(kLeastMomentScale);
    const at::Tensor dither = at::arange(kMomentBlock, scales.options())
                                  .mul_(kDitherOfPosition)
                                  .add_(call.steps[i].remainder(kDitherPeriod), kDitherOfStep)
                                  .frac_();
    const at::Tensor squared = mean.abs().div_(mean_scale).mul_(kLargestMeanCode * kLargestMeanCode);
    const at::Tensor below = squared.sqrt().floor_();
    const at::Tensor mean_codes =
        squared.sub_(below.square()).div_(below.mul(2).add_(1)).add_(dither).trunc_().add_(below);
    const at::Tensor square_codes = square.div(square_scale).sqrt_().sqrt_().mul_(kLargestSquareCode).add_(dither);
    return {updated[0], mean_codes.mul_(mean.sign()).to(at::kChar), square_codes.clamp_min_(1).to(at::kByte),
            at::cat({mean_scale, square_scale}, 1)};
  }

 private:
  AdamRule adam_;
};

}  // namespace

std::shared_ptr<Optimizer> make_adamw_8bit(OptionReader& read, const std::vector<ParameterGroup>& groups,
                                           const OptimizerDefaults& defaults) {
  const AdamOptions options = read_adam(read, defaults);
  const SharedRule narrow = std::make_shared<Adam8BitRule>(options);
  const SharedRule wide = std::make_shared<AdamRule>(options);
  return fused_optimizer("adamw_8bit", groups, options, [=](const at::Tensor& parameter) {
    return parameter.numel() >= kLeastQuantizedElements ? narrow : wide;
  });
}

}  // namespace stoker
