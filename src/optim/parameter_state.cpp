#include "optim/parameter_state.h"

#include <algorithm>

#include <ATen/ops/cat.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/view_as_real.h>
#include <fmt/format.h>

#include <stoker/core/error.h>

#include "torch_compat/autograd_state.h"

namespace stoker {
namespace {

at::Tensor as_real(const at::Tensor& tensor) {
  return tensor.is_complex() ? at::view_as_real(tensor.resolve_conj()) : tensor;
}

/// Returns `tensor` itself, or a copy of it with the layout, dtype and device of `model`.
at::Tensor laid_out_like(const at::Tensor& tensor, const at::Tensor& model) {
  const bool fits = tensor.strides() == model.strides() || (tensor.is_contiguous() && model.is_contiguous());
  if (fits && tensor.scalar_type() == model.scalar_type() && tensor.device() == model.device()) {
    return tensor;
  }
  return at::empty_like(model).copy_(tensor);
}

KernelCall& call_like(const KernelCall& wanted, const at::Tensor& parameter, size_t num_moments,
                      std::vector<KernelCall>& calls) {
  const auto found = std::ranges::find_if(calls, [&](const KernelCall& call) {
    const at::Tensor& other = call.parameters.front();
    return call.rule == wanted.rule && call.step == wanted.step && other.scalar_type() == parameter.scalar_type() &&
           other.device() == parameter.device();
  });
  if (found != calls.end()) {
    return *found;
  }
  KernelCall& call = calls.emplace_back(wanted);
  call.moments.resize(num_moments);
  constexpr size_t kUsualCount = 8;  // Growing these lists one by one is a part of a small model's step.
  for (std::vector<at::Tensor>* list : {&call.steps, &call.parameters, &call.gradients}) {
    list->reserve(kUsualCount);
  }
  for (std::vector<at::Tensor>& list : call.moments) {
    list.reserve(kUsualCount);
  }
  return call;
}

}  // namespace

bool ParameterState::inherit(const ParameterState& earlier) {
  if (earlier.rule_->moment_names() != rule_->moment_names()) {
    return false;
  }
  SharedRule own = rule_;
  *this = earlier;
  rule_ = std::move(own);
  return true;
}

void ParameterState::add_to(std::vector<KernelCall>& calls, bool counts_on_device, StandIns& stand_ins) {
  const at::Tensor& gradient = parameter_.grad();
  if (!gradient.defined() || gradient.numel() == 0) {
    return;
  }
  // The kernels do not bump the version, and autograd would then let a retained graph silently use the new values.
  bump_version(parameter_);
  at::Tensor target = own_part_of(as_real(parameter_));
  if (!target.defined()) {
    return;
  }
  if (!target.is_non_overlapping_and_dense()) {
    target = stand_ins.emplace_back(target, target.contiguous()).second;
  }
  if (!counts_on_device) {
    step_ = steps_taken() + 1;
    step_on_device_.reset();
  } else if (!step_on_device_.defined() || step_on_device_.device() != target.device()) {
    step_on_device_ = at::scalar_tensor(steps_taken(), target.options().dtype(at::kFloat));
  }
  fit_moments_to(target);
  KernelCall& call = call_like({.rule = rule_.get(), .step = counts_on_device ? std::nullopt : std::optional(step_)},
                               target, moments_.size(), calls);
  call.steps.push_back(step_on_device_);
  call.parameters.push_back(target);
  call.gradients.push_back(
      laid_out_like(own_part_of(as_real(gradient.layout() == at::kStrided ? gradient : gradient.to_dense())), target));
  for (size_t i = 0; i < moments_.size(); ++i) {
    call.moments[i].push_back(moments_[i]);
  }
}

/// The parameter may have been moved, converted or laid out anew since the moments were made.
void ParameterState::fit_moments_to(const at::Tensor& target) {
  if (made_for_ && made_for_->dtype == target.scalar_type() && made_for_->device == target.device() &&
      target.strides().equals(made_for_->strides)) {
    return;
  }
  std::vector<at::Tensor> fresh = rule_->initial_moments(target);
  for (size_t i = 0; i < moments_.size(); ++i) {
    fresh[i].copy_(moments_[i]);
  }
  moments_ = std::move(fresh);
  made_for_ = {target.scalar_type(), target.device(), target.strides().vec()};
}

void ParameterState::set_training(bool training) {
  if (!moments_.empty()) {
    const at::Tensor weights = weights_of(rank_);
    if (weights.device() != moments_.front().device()) {
      fit_moments_to(weights);
    }
    rule_->set_training(training, weights, moments_);
  }
}

void ParameterState::save(const std::string& prefix, TensorDict& tensors) const {
  const std::vector<std::string> names = rule_->moment_names();
  for (size_t i = 0; i < moments_.size(); ++i) {
    tensors.set(prefix + names[i], moments_[i]);
  }
}

void ParameterState::load(int64_t step, const std::string& prefix, const TensorDict& tensors, bool is_shard) {
  const at::Tensor weights = weights_of(rank_);
  step_ = weights.defined() ? step : 0;
  step_on_device_.reset();
  made_for_.reset();
  moments_.clear();
  if (step_ == 0) {
    return;
  }
  fit_moments_to(weights);
  for (size_t i = 0; const std::string& name : rule_->moment_names()) {
    const at::Tensor& saved = tensors[prefix + name];
    const at::Tensor own = is_shard ? saved : own_part_of_moment(saved);
    if (own.sizes() != moments_[i].sizes()) {
      throw ArgumentError(fmt::format("the saved moment '{}' is {}, but its parameter is {}", prefix + name,
                                      describe(saved), describe(as_real(parameter_))));
    }
    moments_[i++].copy_(own);
  }
}

void ParameterState::place(const Partition& partition, int64_t rank) {
  TensorDict whole;
  save("", whole);
  partition_ = partition;
  rank_ = rank;
  load(steps_taken(), "", whole, /*is_shard=*/false);
}

at::Tensor ParameterState::weights_of(int64_t rank) const {
  return partition_.part_of(as_real(parameter_.variable_data()), rank);
}

at::Tensor ParameterState::own_part_of_moment(const at::Tensor& moment) const {
  return moment.sizes() == as_real(parameter_).sizes() ? own_part_of(moment) : moment;
}

TensorDict ParameterState::join(const std::vector<TensorDict>& shards) const {
  TensorDict whole = shards.at(static_cast<size_t>(partition_.owner));
  for (const auto& [name, first] : TensorDict(whole)) {
    if (partition_.dim && first.dim() > 0) {
      std::vector<at::Tensor> parts;
      parts.reserve(shards.size());
      for (const TensorDict& shard : shards) {
        parts.push_back(shard[name]);
      }
      whole.set(name, at::cat(parts, *partition_.dim));
    }
  }
  return whole;
}

}  // namespace stoker
