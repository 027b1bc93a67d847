#include "train/optimization.h"

#include <algorithm>
#include <map>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <stoker/core/error.h>

#include "core/range.h"
#include "core/suggest.h"
#include "core/text.h"

namespace stoker {
namespace {

TensorDict trainable_parameters(const Model& model) {
  TensorDict trainable;
  for (const auto& [name, parameter] : model.named_parameters()) {
    if (parameter.is_inference()) {
      throw ModelError(fmt::format(
          "the parameter '{}' was made under InferenceMode, and cannot be trained; build the model outside it", name));
    }
    if (parameter.requires_grad()) {
      trainable.set(name, parameter);
    }
  }
  return trainable;
}

void check_optimizers(const std::vector<NamedOptimizer>& optimizers) {
  if (optimizers.empty()) {
    throw ArgumentError("create_optimizer returned no optimizer");
  }
  for (const auto& [name, optimizer] : optimizers) {
    if (!optimizer || name.empty() || std::ranges::count(optimizers, name, &NamedOptimizer::name) > 1) {
      throw ArgumentError(fmt::format("create_optimizer returned {} under the name '{}'; each needs a name of its own",
                                      optimizer ? "an optimizer" : "null", name));
    }
  }
}

void warn_unless_each_has_one_holder(const TensorDict& trainable, const std::vector<NamedOptimizer>& optimizers,
                                     const Logger& logger) {
  ParameterHolders holders = holders_of_parameters(optimizers);
  std::map<std::vector<std::string>, std::vector<std::string>> by_holders;
  for (const auto& [name, parameter] : trainable) {
    by_holders[holders[parameter.unsafeGetTensorImpl()]].push_back(name);
  }
  for (const auto& [names, parameters] : by_holders) {
    if (names.empty()) {
      logger.warn(
          fmt::format("no optimizer holds these parameters, so they will not change: {}", join_first(parameters)));
    } else if (names.size() > 1) {
      logger.warn(
          fmt::format("the optimizers '{}' share these parameters, and the first to update uses up their "
                      "gradients: {}",
                      fmt::join(names, "' and '"), join_first(parameters)));
    }
  }
}

}  // namespace

ParameterHolders holders_of_parameters(const std::vector<NamedOptimizer>& optimizers) {
  ParameterHolders holders;
  for (const auto& [name, optimizer] : optimizers) {
    for (const at::Tensor& parameter : optimizer->parameters()) {
      std::vector<std::string>& names = holders[parameter.unsafeGetTensorImpl()];
      if (names.empty() || names.back() != name) {
        names.push_back(name);
      }
    }
  }
  return holders;
}

void Optimization::prepare_optimizers(const Model& model, const std::function<std::vector<NamedOptimizer>()>& create,
                                      const Logger& logger) {
  const TensorDict trainable = trainable_parameters(model);
  const auto are_same = [](const at::Tensor& a, const at::Tensor& b) { return a.is_same(b); };
  if (!optimizers_.empty() && std::ranges::equal(trainable.tensors(), trainable_, are_same)) {
    return;
  }
  if (!optimizers_.empty()) {
    logger.info("the trainable parameters have changed since the last run, so the optimizer is made again");
  }
  std::vector<NamedOptimizer> created = create();
  check_optimizers(created);
  warn_unless_each_has_one_holder(trainable, created, logger);
  optimizers_ = std::move(created);
  trainable_ = trainable.tensors();
}

void Optimization::prepare_scheduler(const std::function<std::shared_ptr<Scheduler>()>& create, const Logger& logger) {
  if (scheduler_ && !wants_fresh_scheduler_ && !scheduler_->length()) {
    logger.info(fmt::format("the schedule goes on from its step {}; reset_lr_scheduler() would start it afresh",
                            scheduler_->steps_taken()));
    return;
  }
  std::shared_ptr<Scheduler> created = create();
  if (!created) {
    throw ArgumentError("create_scheduler returned null");
  }
  if (created == scheduler_) {  // The host's own, from the config.
    (*created).reset();
  }
  scheduler_ = std::move(created);
  wants_fresh_scheduler_ = false;
}

void Optimization::apply_schedule() const {
  const double factor = Range::at_least(0).check("the schedule's factor", scheduler().factor());
  for (const NamedOptimizer& named : optimizers_) {
    named.optimizer->set_lr_factor(factor);
  }
}

void Optimization::restore_base_rates() const {
  for (const NamedOptimizer& named : optimizers_) {
    named.optimizer->set_lr_factor(1.0);
  }
}

size_t Optimization::position_of(std::string_view name) const {
  if (optimizers_.empty()) {
    throw ArgumentError("there is no optimizer yet; it is made when the first run begins");
  }
  const auto found = name.empty() ? optimizers_.begin() : std::ranges::find(optimizers_, name, &NamedOptimizer::name);
  if (found == optimizers_.end()) {
    std::vector<std::string> names(optimizers_.size());
    std::ranges::transform(optimizers_, names.begin(), &NamedOptimizer::name);
    throw ArgumentError(unknown_name_message("optimizer", name, names));
  }
  return static_cast<size_t>(found - optimizers_.begin());
}

Scheduler& Optimization::scheduler() const {
  if (!scheduler_) {
    throw ArgumentError("there is no schedule yet; it is made when the first run begins");
  }
  return *scheduler_;
}

}  // namespace stoker
