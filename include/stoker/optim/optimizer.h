#pragma once

#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include <stoker/core/model.h>
#include <stoker/core/stateful.h>

namespace stoker {

/// Clears the gradients, computes the loss and its gradients again, and returns the loss.
using Closure = std::function<at::Tensor()>;

struct StepOptions {
  /// 0 turns clipping off.
  double max_grad_norm = 0.0;
  /// Pass the result of `gradient_norm` here if you already have it.
  std::optional<double> grad_norm{};
  /// Some optimizers, such as L-BFGS, call this to evaluate the loss at one or several points.
  Closure closure{};
  /// This is the loss that produced the current gradients. It saves the first call of `closure`.
  std::optional<double> loss{};
};

class Optimizer : public Stateful {
 public:
  /// Clips the gradients, and updates each parameter that has one. If it meets a NaN or an infinity, it returns false
  /// and leaves the parameters unchanged.
  bool step(const StepOptions& options = {});
  /// Frees the gradients.
  void zero_grad();
  /// Returns the global L2 norm of the gradients, or nothing if no parameter has one.
  std::optional<double> gradient_norm();

  const std::vector<at::Tensor>& parameters() const { return parameters_; }
  /// Returns each group's learning rate for the next step. The list is empty if the optimizer has no learning rate.
  virtual std::vector<double> learning_rates() const = 0;
  /// Sets each group's learning rate to its base learning rate times `factor`.
  virtual void set_lr_factor(double factor) = 0;
  /// A schedule-free optimizer takes its gradients at other weights than those that it evaluates, and this puts the one
  /// or the other into the parameters. The Trainer calls it around each step.
  virtual void set_training(bool /*training*/) {}

  /// These two throw unless they are overridden, because silently losing state would corrupt a resumed run.
  void save_state(SavedState& state) const override;
  void load_state(const SavedState& state) override;

 protected:
  /// If parameters are tied (they share memory), the first gets the sum of their gradients and the others get none.
  explicit Optimizer(const std::vector<at::Tensor>& parameters);

  /// Applies the gradients times `grad_factor`, which are known to be finite. Returns whether it updated.
  virtual bool update(double grad_factor, const StepOptions& options) = 0;

 private:
  friend class FusedOptimizer;

  void hold(const std::vector<at::Tensor>& parameters);
  void merge_tied_gradients();

  std::vector<at::Tensor> parameters_;
  // Each pair is the first parameter of a tie and another member.
  std::vector<std::pair<at::Tensor, at::Tensor>> ties_;
};

/// A setting that a group leaves unset comes from the optimizer.
struct ParameterGroup {
  std::vector<at::Tensor> parameters{};
  std::optional<double> learning_rate{};
  std::optional<double> weight_decay{};
};

/// Returns the trainable parameters in two groups. The first has weight decay. The second holds the biases and norm
/// weights, and has a weight decay of 0.
std::vector<ParameterGroup> parameter_groups(const Model& model);

}  // namespace stoker
