#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <stoker/optim/optimizer.h>

namespace stoker {

/// Tensors that one call of a fused kernel may take: real, dense, of one device and dtype, and with each parameter's
/// gradient and moments laid out as it is. The kernels ignore strides, and say nothing when these differ.
struct KernelCall {
  std::vector<at::Tensor> parameters{};
  std::vector<at::Tensor> gradients{};
  /// One list for each moment's name.
  std::vector<std::vector<at::Tensor>> moments{};
  /// How many updates each parameter has had, counting this one.
  int64_t step = 0;
  double learning_rate = 0.0;
  double weight_decay = 0.0;
  /// The kernel divides the gradients by it.
  std::optional<at::Tensor> grad_scale{};
};

/// The groups, state and layouts behind every fused optimizer. A subclass only calls its kernel.
class FusedOptimizer : public Optimizer {
 public:
  std::vector<double> learning_rates() const override;
  void set_lr_factor(double factor) override { lr_factor_ = factor; }
  void save_state(SavedState& state) const override;
  void load_state(const SavedState& state) override;

 protected:
  struct Setup {
    std::string name;
    std::vector<std::string> moment_names;
    double learning_rate;
    double weight_decay;
  };

  FusedOptimizer(const std::vector<ParameterGroup>& groups, Setup setup);
  virtual void run_kernel(const KernelCall& call) const = 0;

 private:
  struct Slot {
    at::Tensor parameter;
    int64_t step = 0;
    std::vector<at::Tensor> moments{};  // Made at the first update.
  };
  struct Group {
    double learning_rate;
    double weight_decay;
    std::vector<Slot> slots{};
  };

  bool update(double grad_factor, const StepOptions& options) final;
  void update_group(Group& group, double grad_factor) const;
  std::string moment_key(size_t slot, size_t moment) const;

  Setup setup_;
  std::vector<Group> groups_;
  double lr_factor_ = 1.0;
};

}  // namespace stoker
