#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "core/messages/range.h"
#include "core/name_patterns.h"
#include "core/tensors/ties.h"
#include "kernels/orthogonalize.h"
#include "optim/fused_optimizer.h"
#include "optim/rules/adam.h"
#include "optim/rules/factories.h"
#include "runtime/device/widened.h"

namespace stoker {
namespace {

/// Implements Muon (Jordan et al., 2024), which orthogonalizes the momentum of each matrix. A convolution's weight is a
/// matrix with a row for each output channel.
class MuonRule final : public UpdateRule {
 public:
  explicit MuonRule(OptionReader& read)
      : momentum_(Range::below_one().check("Muon's momentum", read.get("momentum", 0.95))),
        nesterov_(read.get("nesterov", true)) {
    iteration_.steps = Range::between(1, 99).check("Muon's ns_steps", read.get("ns_steps", iteration_.steps));
    iteration_.coefficients = read_numbers(read, "ns_coefficients", iteration_.coefficients);
  }

  std::vector<std::string> moment_names() const override { return {"momentum"}; }
  bool is_elementwise() const override { return false; }

  /// It works in place, and hands the threads all matrices at once.
  bool run_kernel(const KernelCall& call) const override {
    if (call.skip || !call.parameters.front().is_cpu() || call.parameters.front().scalar_type() != at::kFloat) {
      return false;
    }
    std::vector<at::Tensor> directions;
    for (size_t i = 0; i < call.parameters.size(); ++i) {
      const at::Tensor gradient = call.grad_scale ? call.gradients[i].div(*call.grad_scale) : call.gradients[i];
      directions.push_back(direction_of(gradient, call.moments[0][i].lerp_(gradient, 1 - momentum_)));
    }
    fused::orthogonalize(directions, iteration_);
    for (size_t i = 0; const at::Tensor& parameter : call.parameters) {
      const at::Tensor& direction = directions[i++];
      parameter.mul_(1 - (call.learning_rate * call.weight_decay))
          .sub_(direction.view(parameter.sizes()), call.learning_rate * scale_of(direction));
    }
    return true;
  }

  std::vector<at::Tensor> plain_update(const KernelCall& call, size_t i, const at::Tensor& gradient) const override {
    const at::Tensor momentum = widened(call.moments[0][i]).lerp(gradient, 1 - momentum_);
    const at::Tensor direction = direction_of(gradient, momentum);
    fused::orthogonalize({direction}, iteration_);
    return {call.decayed(i).sub(call.times_learning_rate(direction.view(gradient.sizes())), scale_of(direction)),
            momentum};
  }

 private:
  /// Returns a new contiguous matrix.
  at::Tensor direction_of(const at::Tensor& gradient, const at::Tensor& momentum) const {
    return (nesterov_ ? gradient.lerp(momentum, momentum_) : momentum.clone()).contiguous().flatten(1);
  }

  /// This gives the update the root mean square of AdamW's, so that the same learning rates suit it (Liu et al., 2025).
  static double scale_of(const at::Tensor& matrix) {
    return 0.2 * std::sqrt(static_cast<double>(std::max(matrix.size(0), matrix.size(1))));
  }

  double momentum_;
  bool nesterov_;
  fused::NewtonSchulz iteration_;
};

bool is_matrix(const at::Tensor& parameter) {
  return parameter.dim() > 1 && !parameter.is_complex() && parameter.size(0) > 1 &&
         parameter.numel() > parameter.size(0);
}

/// A tied parameter goes to AdamW if any of its names does.
std::unordered_set<const at::TensorImpl*> parameters_for_adamw(OptionReader& read, const Model* model) {
  const auto added = read.get<std::vector<std::string>>("adamw_parameters", {});
  const auto removed = read.get<std::vector<std::string>>("muon_parameters", {});
  const TensorDict parameters = model != nullptr ? model->named_parameters() : TensorDict();
  require_matches(added, parameters.names(), "parameter for adamw_parameters");
  require_matches(removed, parameters.names(), "parameter for muon_parameters");
  if (model == nullptr) {
    return {};
  }
  std::set<std::string> usual = model->embedding_and_head_parameters();
  usual.merge(model->no_decay_parameters());
  const std::vector<at::Tensor> tensors = parameters.tensors();
  const std::vector<size_t> first = first_of_each_tie(tensors);
  std::unordered_set<const at::TensorImpl*> chosen;
  for (size_t i = 0; const std::string& name : parameters.names()) {
    if (name_matches_any(name, added) || (usual.contains(name) && !name_matches_any(name, removed))) {
      chosen.insert({tensors[i].unsafeGetTensorImpl(), tensors[first[i]].unsafeGetTensorImpl()});
    }
    ++i;
  }
  return chosen;
}

}  // namespace

std::shared_ptr<Optimizer> make_muon(OptionReader& read, const std::vector<ParameterGroup>& groups,
                                     const OptimizerDefaults& defaults) {
  const AdamOptions options = read_adam(read, defaults);
  const SharedRule muon = std::make_shared<MuonRule>(read);
  const SharedRule others = std::make_shared<AdamRule>(options);
  return fused_optimizer(
      "muon", groups, options, [=, excluded = parameters_for_adamw(read, defaults.model)](const at::Tensor& parameter) {
        return is_matrix(parameter) && !excluded.contains(parameter.unsafeGetTensorImpl()) ? muon : others;
      });
}

}  // namespace stoker
