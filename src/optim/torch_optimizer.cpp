#include <algorithm>
#include <cmath>
#include <iterator>
#include <unordered_set>
#include <utility>

#include <fmt/format.h>
#include <torch/optim/lbfgs.h>
#include <torch/optim/optimizer.h>

#include <stoker/core/error.h>
#include <stoker/core/saved_state.h>
#include <stoker/optim/torch_optimizer.h>

#include "core/messages/class_name.h"
#include "optim/gradients.h"
#include "optim/state_heir.h"
#include "optim/torch_archive.h"

namespace stoker {
namespace {

std::vector<at::Tensor> remove_repeated_parameters(torch::optim::Optimizer& optimizer) {
  std::unordered_set<const at::TensorImpl*> seen;
  std::vector<at::Tensor> kept;
  for (auto& group : optimizer.param_groups()) {
    std::erase_if(group.params(), [&](const at::Tensor& p) { return !seen.insert(p.unsafeGetTensorImpl()).second; });
    kept.insert(kept.end(), group.params().begin(), group.params().end());
  }
  return kept;
}

/// Returns an empty list if the options do not override `get_lr` and `set_lr`, whose inherited versions throw.
std::vector<double> read_learning_rates(torch::optim::Optimizer& optimizer) {
  std::vector<double> lrs;
  try {
    for (auto& group : optimizer.param_groups()) {
      lrs.push_back(group.options().get_lr());
      group.options().set_lr(lrs.back());
    }
  } catch (const c10::Error&) {
    lrs.clear();
  }
  return lrs;
}

class TorchOptimizer final : public Optimizer, public StateHeir {
 public:
  explicit TorchOptimizer(std::shared_ptr<torch::optim::Optimizer> inner)
      : Optimizer(remove_repeated_parameters(*inner)),
        inner_(std::move(inner)),
        base_lrs_(read_learning_rates(*inner_)),
        is_lbfgs_(dynamic_cast<torch::optim::LBFGS*>(inner_.get()) != nullptr) {
    // The model may have moved already. LibTorch's optimizers need their state to follow, but another may keep it on
    // the CPU on purpose.
    if (!class_name().starts_with("torch::optim::")) {
      state_devices_ = parameter_devices();
    }
  }

  std::vector<double> learning_rates() const override {
    std::vector<double> lrs(base_lrs_.size());
    for (size_t i = 0; i < lrs.size(); ++i) {
      lrs[i] = inner_->param_groups().at(i).options().get_lr();
    }
    return lrs;
  }

  void set_lr_factor(double factor) override {
    if (base_lrs_.empty() && factor != 1.0) {
      throw ArgumentError(
          "the optimizer's options do not override get_lr and set_lr, so no schedule can change its rate; override "
          "them, or set lr_scheduler_type to constant");
    }
    for (size_t i = 0; i < base_lrs_.size(); ++i) {
      inner_->param_groups().at(i).options().set_lr(base_lrs_[i] * factor);
    }
  }

  void save_state(SavedState& state) const override {
    follow_parameters();
    save_archive(*inner_, state);
    state.values.update({{"optimizer", class_name()}, {"base_rates", base_lrs_}});
  }

  void load_state(const SavedState& state) override {
    if (const auto saved_class = portable_class_name(state.values.get<std::string>("optimizer"));
        saved_class != class_name()) {
      throw ArgumentError(fmt::format("the state is of {}, not of {}", saved_class, class_name()));
    }
    std::vector<torch::optim::OptimizerParamGroup> own_settings = inner_->param_groups();
    follow_parameters();
    load_archive(*inner_, state);
    if (state.keep_settings) {
      inner_->param_groups() = std::move(own_settings);
    } else if (!base_lrs_.empty()) {
      base_lrs_ = state.values.get<std::vector<double>>("base_rates");
    }
  }

  /// L-BFGS keeps one history for all its parameters together.
  bool inherit_state(Optimizer& earlier) override {
    const auto* other = dynamic_cast<const TorchOptimizer*>(&earlier);
    if (other == nullptr || other->inner_ == inner_) {
      return other != nullptr;
    }
    if (is_lbfgs_ || other->class_name() != class_name()) {
      return false;
    }
    other->follow_parameters();
    for (const at::Tensor& parameter : parameters()) {
      auto& states = other->inner_->state();
      if (const auto found = states.find(parameter.unsafeGetTensorImpl()); found != states.end()) {
        inner_->state()[found->first] = std::move(found->second);
        states.erase(found);
      }
    }
    return true;
  }

 private:
  std::string class_name() const {
    const torch::optim::Optimizer& inner = *inner_;
    return portable_class_name(c10::demangle(typeid(inner).name()));
  }

  std::vector<at::Device> parameter_devices() const {
    std::vector<at::Device> devices;
    devices.reserve(parameters().size());
    std::ranges::transform(parameters(), std::back_inserter(devices), &at::Tensor::device);
    return devices;
  }

  /// Moving a model leaves behind the state that its optimizer has already, such as Adagrad's sums.
  void follow_parameters() const {
    if (std::vector<at::Device> devices = parameter_devices(); devices != state_devices_) {
      move_state_to_parameters(*inner_);
      state_devices_ = std::move(devices);
    }
  }

  bool update(double grad_factor, const StepOptions& options) override {
    follow_parameters();
    if (is_lbfgs_) {
      return update_lbfgs(options);
    }
    scale_gradients(parameters(), grad_factor);
    inner_->step(options.closure ? inner_closure(options, options.max_grad_norm) : nullptr);
    return true;
  }

  /// L-BFGS moves the weights many times within one step, so it can meet a NaN after the gradient was checked.
  bool update_lbfgs(const StepOptions& options) {
    if (!options.closure) {
      throw ArgumentError("L-BFGS needs a closure that computes the loss again; pass one to step");
    }
    std::vector<at::Tensor> before;
    for (const at::Tensor& parameter : parameters()) {
      before.push_back(parameter.detach().clone());
    }
    const auto roll_back = [&] {
      for (size_t i = 0; i < before.size(); ++i) {
        parameters()[i].detach().copy_(before[i]);
      }
      inner_->state().clear();
    };
    met_non_finite_ = false;
    try {
      inner_->step(inner_closure(options, /*max_grad_norm=*/0));
    } catch (...) {
      roll_back();
      throw;
    }
    if (met_non_finite_ || !are_finite(parameters())) {
      roll_back();
      return false;
    }
    return true;
  }

  /// Every torch optimizer starts by calling its closure, although the gradients usually exist already.
  Closure inner_closure(const StepOptions& options, double max_grad_norm) {
    return [this, &options, max_grad_norm, known_loss = options.loss]() mutable {
      if (const std::optional<double> loss = std::exchange(known_loss, std::nullopt)) {
        return at::scalar_tensor(*loss, at::kDouble);
      }
      const at::Tensor loss = options.closure();
      const double norm = gradient_norm().value_or(0.0);
      if (std::isfinite(norm) && std::isfinite(loss.item<double>())) {
        scale_gradients(parameters(), clip_factor(norm, max_grad_norm));
      } else {
        zero_grad();
        met_non_finite_ = true;
      }
      return loss;
    };
  }

  std::shared_ptr<torch::optim::Optimizer> inner_;
  std::vector<double> base_lrs_;
  /// These are the devices that the parameters were on when the state last followed them.
  mutable std::vector<at::Device> state_devices_;
  bool is_lbfgs_;
  bool met_non_finite_ = false;
};

}  // namespace

std::shared_ptr<Optimizer> torch_optimizer(std::shared_ptr<torch::optim::Optimizer> optimizer) {
  if (!optimizer) {
    throw ArgumentError("torch_optimizer was given a null optimizer");
  }
  return std::make_shared<TorchOptimizer>(std::move(optimizer));
}

}  // namespace stoker
