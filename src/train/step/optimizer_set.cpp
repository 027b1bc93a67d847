#include "train/step/optimizer_set.h"

#include <algorithm>
#include <map>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <stoker/core/error.h>
#include <stoker/core/saved_state.h>

#include "core/messages/range.h"
#include "core/messages/suggest.h"
#include "core/messages/text.h"
#include "optim/gradients.h"
#include "optim/state_heir.h"
#include "runtime/device/placement.h"
#include "train/step/optimizer_gradients.h"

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

/// float16 cannot hold Adam's second moment or a small update. bfloat16 has the range, and loses only the latter.
void check_precision(const TensorDict& trainable, const Logger& logger) {
  const auto first_of = [&](at::ScalarType dtype) {
    return std::ranges::find(trainable, dtype, [](const auto& entry) { return entry.second.scalar_type(); });
  };
  if (const auto half = first_of(at::kHalf); half != trainable.end()) {
    throw ModelError(
        fmt::format("the parameter '{}' is {}, in which updates underflow; training needs float32 weights, so leave "
                    "the model in float32 and set fp16 for mixed precision",
                    half->first, describe(half->second)));
  }
  if (const auto narrow = first_of(at::kBFloat16); narrow != trainable.end()) {
    logger.warn(
        fmt::format("the parameter '{}' is {}, so updates below 0.4% of a weight are rounded away; leave the model in "
                    "float32 and set bf16 for mixed precision",
                    narrow->first, describe(narrow->second)));
  }
}

bool inherit_state(Optimizer& heir, Optimizer& earlier) {
  auto* able = dynamic_cast<StateHeir*>(&heir);
  return able != nullptr && able->inherit_state(earlier);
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

void OptimizerSet::prepare_optimizers() {
  const TensorDict trainable = trainable_parameters(*model_);
  check_precision(trainable, *logger_);
  const auto are_same = [](const at::Tensor& a, const at::Tensor& b) { return a.is_same(b); };
  if (!optimizers_.empty() && std::ranges::equal(trainable.tensors(), trainable_, are_same)) {
    return;
  }
  if (!optimizers_.empty()) {
    logger_->info("the trainable parameters have changed since the last run, so the optimizer is made again");
  }
  retired_.clear();
  make_optimizers();
}

void OptimizerSet::remake_optimizers(const NameList& names) {
  const ScopeExit flags = train_only_for_now(*model_, names);
  check_precision(trainable_parameters(*model_), *logger_);
  const std::vector<NamedOptimizer> earlier = make_optimizers();
  apply_schedule();
  for (const auto& [name, optimizer] : optimizers_) {
    const auto same = std::ranges::find(earlier, name, &NamedOptimizer::name);
    if (same != earlier.end() && same->optimizer != optimizer && !inherit_state(*optimizer, *same->optimizer)) {
      logger_->warn(fmt::format(
          "the optimizer '{}' is made again for newly trainable parameters, and its state starts afresh", name));
    }
  }
  retired_.insert(retired_.end(), earlier.begin(), earlier.end());
}

std::vector<NamedOptimizer> OptimizerSet::make_optimizers() {
  std::vector<NamedOptimizer> created = create_();
  check_optimizers(created);
  for (const auto& [name, optimizer] : created) {
    if (std::ranges::count(optimizers_, optimizer, &NamedOptimizer::optimizer) > 0) {  // It is the user's own.
      inherit_state(*optimizer, *optimizer);
    }
  }
  const TensorDict trainable = trainable_parameters(*model_);
  warn_unless_each_has_one_holder(trainable, created, *logger_);
  trainable_ = trainable.tensors();
  trainable_set_.note_optimizers_made(*model_);
  return std::exchange(optimizers_, std::move(created));
}

void OptimizerSet::prepare_scheduler(const std::function<std::shared_ptr<Scheduler>()>& create) {
  if (scheduler_ && !wants_fresh_scheduler_ && !scheduler_->length()) {
    logger_->info(fmt::format("the schedule goes on from its step {}; reset_lr_scheduler() would start it afresh",
                              scheduler_->steps_taken()));
    return;
  }
  std::shared_ptr<Scheduler> created = create();
  if (!created) {
    throw ArgumentError("create_scheduler returned null");
  }
  if (created == scheduler_) {  // It is the user's own, from the config.
    (*created).reset();
  }
  scheduler_ = std::move(created);
  wants_fresh_scheduler_ = false;
}

void OptimizerSet::prepare_steps(bool is_resumed) {
  model_parameters_ = model_->named_parameters().tensors();
  device_ = device_of(*model_);
  skips_on_device_ = true;
  for (const NamedOptimizer& named : optimizers_) {
    skips_on_device_ &= as_device_optimizer(*named.optimizer, device_) != nullptr;
    if (grad_scaler_ != nullptr) {
      require_scalable(named.optimizer->parameters());
    }
  }
  is_idle_.assign(optimizers_.size(), optimizers_.size() > 1 && !is_resumed);
  device_scaler_.reset();
  unconfirmed_steps_ = confirmed_skips_ = 0;
  if (skips_on_device_ && grad_scaler_ != nullptr) {
    device_scaler_.emplace(*grad_scaler_, device_);
  }
}

double OptimizerSet::factor_at(int64_t position) const {
  return Range::at_least(0).check("the schedule's factor", scheduler().factor_at(std::max<int64_t>(position, 0)));
}

void OptimizerSet::apply_schedule() {
  schedule_position_ = scheduler().steps_taken();
  const double factor = factor_at(schedule_position_);
  for (const NamedOptimizer& named : optimizers_) {
    named.optimizer->set_lr_factor(factor);
  }
  if (device_scaler_ && unconfirmed_steps_ == 0) {  // A resume or a callback may have changed the host's scaler.
    device_scaler_->upload();
    confirmed_skips_ = 0;
  }
}

/// Each unconfirmed step that overflowed puts the schedule back by one, so the device chooses among those positions.
void OptimizerSet::upload_learning_rates(size_t optimizer) const {
  auto& fused = dynamic_cast<FusedOptimizer&>(*optimizers_[optimizer].optimizer);
  std::vector<double> factors = {fused.lr_factor()};
  DeviceScalar choice;
  if (device_scaler_ && fused.lr_factor() == factor_at(schedule_position_)) {  // Otherwise a callback has set it.
    for (int64_t back = 1; back <= unconfirmed_steps_; ++back) {
      factors.push_back(factor_at(schedule_position_ - back));
    }
    if (std::ranges::count(factors, factors.front()) < std::ssize(factors)) {
      choice = device_scaler_->skipped_steps() + static_cast<double>(-confirmed_skips_);
    }
  }
  fused.upload_learning_rates(factors, choice, device_);
}

void OptimizerSet::warn_if_beyond_schedule(const TrainerState& state) const {
  if (state.max_steps > 0 && state.global_step == state.max_steps && scheduler().factor() == 0) {
    logger_->warn(
        fmt::format("the run goes on beyond its {} steps, where the schedule's rate is 0; heed should_stop, or set "
                    "lr_scheduler_type to constant",
                    state.max_steps));
  }
}

void OptimizerSet::clear_model_gradients() const {
  for (const at::Tensor& parameter : model_parameters_) {
    parameter.mutable_grad().reset();
  }
}

DeviceScalar OptimizerSet::loss_scale() const {
  if (device_scaler_) {
    return device_scaler_->scale();
  }
  return grad_scaler_ != nullptr ? grad_scaler_->get_scale() : 1;
}

bool OptimizerSet::update_grad_scaler(const StepOutput& step) const {
  return grad_scaler_ == nullptr || device_scaler_ || update_host_scaler(step.outcome());
}

bool OptimizerSet::update_host_scaler(StepOutcome outcome) const {
  if (outcome == StepOutcome::Empty) {
    return true;
  }
  const bool was_skipped = outcome != StepOutcome::Updated;
  if (was_skipped) {
    grad_scaler_->report_overflow();
  }
  grad_scaler_->update();
  return !was_skipped;
}

void OptimizerSet::advance_schedule() {
  scheduler().step();
  unconfirmed_steps_ += device_scaler_ ? 1 : 0;
}

void OptimizerSet::leave_training() const {
  for (const NamedOptimizer& named : optimizers_) {
    named.optimizer->set_training(false);
  }
}

bool OptimizerSet::follow_device(StepOutcome outcome) {
  if (!device_scaler_) {
    return false;
  }
  const int64_t position_of_step = scheduler().steps_taken() - unconfirmed_steps_--;
  if (update_host_scaler(outcome)) {
    return false;
  }
  ++confirmed_skips_;
  // The base class's state is the position alone.
  scheduler().Scheduler::load_state({.values = {{"steps_taken", std::max<int64_t>(scheduler().steps_taken() - 1, 0)}}});
  if (schedule_position_ <= position_of_step) {
    return false;
  }
  const double assumed = factor_at(schedule_position_--);
  for (const NamedOptimizer& named : optimizers_) {
    if (auto& fused = dynamic_cast<FusedOptimizer&>(*named.optimizer); fused.lr_factor() == assumed) {
      fused.set_lr_factor(factor_at(schedule_position_));
    }
  }
  return true;
}

void OptimizerSet::warn_of_idle_optimizers(const TrainerState& state) {
  for (size_t i = 0; i < is_idle_.size(); ++i) {
    if (is_idle_[i] && state.global_step > state.skipped_updates) {
      logger_->warn(fmt::format("the optimizer '{}' has had no gradient up to step {}; check which loss goes to it",
                                optimizers_[i].name, state.global_step));
    }
    is_idle_[i] = false;
  }
}

void OptimizerSet::end_run() {
  model_parameters_.clear();
  trainable_set_.end_steps();
  for (const NamedOptimizer& named : optimizers_) {
    named.optimizer->set_lr_factor(1.0);
    if (auto* fused = dynamic_cast<FusedOptimizer*>(named.optimizer.get())) {
      fused->drop_uploaded_learning_rates();
    }
  }
  device_scaler_.reset();
}

size_t OptimizerSet::position_of(std::string_view name) const {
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

std::optional<double> OptimizerSet::learning_rate() const {
  const std::vector<double> learning_rates = optimizers_[position_of({})].optimizer->learning_rates();
  return learning_rates.empty() ? std::nullopt : std::optional(learning_rates.front());
}

Scheduler& OptimizerSet::scheduler() const {
  if (!scheduler_) {
    throw ArgumentError("there is no schedule yet; it is made when the first run begins");
  }
  return *scheduler_;
}

}  // namespace stoker
