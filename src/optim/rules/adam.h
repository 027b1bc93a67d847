#pragma once

#include <cstdint>

#include <stoker/optim/fused.h>

#include "kernels/device_kernels.h"
#include "optim/rules/update_rule.h"

namespace stoker {

class AdamRule final : public UpdateRule {
 public:
  enum class Decay : uint8_t { InGradient, Decoupled };

  explicit AdamRule(const AdamOptions& options, Decay decay = Decay::Decoupled);

  std::vector<std::string> moment_names() const override;
  bool run_kernel(const KernelCall& call) const override;
  std::vector<at::Tensor> plain_update(const KernelCall& call, size_t i, const at::Tensor& gradient) const override;

  /// Returns null unless Stoker's own kernel can take the call.
  const fused::AdamKernel* own_kernel(const KernelCall& call) const;
  fused::AdamKernel::Settings settings_for(const KernelCall& call) const;
  /// Works like `plain_update`, on these moments in place of the call's.
  std::vector<at::Tensor> update_from(const KernelCall& call, size_t i, const at::Tensor& gradient,
                                      const at::Tensor& exp_avg, const at::Tensor& exp_avg_sq) const;

 private:
  AdamOptions options_;
  Decay decay_;
};

}  // namespace stoker
