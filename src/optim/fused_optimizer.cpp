#include "optim/fused_optimizer.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>
#include <utility>

#include <ATen/ops/_foreach_add.h>
#include <ATen/ops/_foreach_div.h>
#include <ATen/ops/_foreach_mul.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/rsub.h>
#include <ATen/ops/tensor.h>
#include <ATen/ops/where.h>
#include <c10/core/GradMode.h>
#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/core/saved_state.h>

#include "core/messages/range.h"
#include "optim/gradients.h"
#include "runtime/device/streams.h"
#include "runtime/device/transfer.h"

namespace stoker {
namespace {

std::vector<at::Tensor> trainable_parameters_of(const std::vector<ParameterGroup>& groups) {
  std::vector<at::Tensor> parameters;
  for (const ParameterGroup& group : groups) {
    // An undefined parameter is passed on, so that the base class reports it.
    std::ranges::copy_if(group.parameters, std::back_inserter(parameters),
                         [](const at::Tensor& each) { return !each.defined() || each.requires_grad(); });
  }
  return parameters;
}

at::TensorOptions float_beside(const at::Tensor& tensor) {
  return tensor.options().dtype(at::kFloat);
}

/// The kernels take the scale in float32 only, and MPS's do not reliably honour it.
bool takes_grad_scale(const KernelCall& call) {
  const at::Tensor& first = call.parameters.front();
  return first.scalar_type() != at::kDouble && (first.is_cpu() || has_streams(first.device()));
}

void fold_in_clipping(KernelCall& call, double grad_factor) {
  if (takes_grad_scale(call) && grad_factor > 1e-30) {
    call.grad_scale = DeviceScalar(1 / grad_factor).to_tensor(float_beside(call.parameters.front()));
  } else {
    at::_foreach_mul_(call.gradients, grad_factor);
  }
}

void fold_in_clipping(KernelCall& call, const at::Tensor& divisor) {
  if (takes_grad_scale(call)) {
    call.grad_scale = divisor.to(at::kFloat);
  } else {
    at::_foreach_div_(call.gradients, divisor);
  }
}

void copy_back(const StandIns& stand_ins) {
  for (const auto& [view, updated] : stand_ins) {
    view.copy_(updated);
  }
}

void run_update(const KernelCall& call) {
  if (call.rule->run_kernel(call)) {
    return;
  }
  const at::Tensor skips = call.skip ? call.skip->gt(0) : at::Tensor();
  for (size_t i = 0; i < call.parameters.size(); ++i) {
    const at::Tensor gradient = widened(call.gradients[i]);
    const std::vector<at::Tensor> updated =
        call.rule->plain_update(call, i, call.grad_scale ? gradient.div(*call.grad_scale) : gradient);
    for (size_t k = 0; k < updated.size(); ++k) {
      const at::Tensor& target = k == 0 ? call.parameters[i] : call.moments[k - 1][i];
      target.copy_(skips.defined() ? at::where(skips, target, updated[k]) : updated[k]);
    }
  }
}

int64_t bytes_of_whole(const ParameterState& state) {
  const at::Tensor& parameter = state.parameter();
  const at::Tensor without_memory = at::empty(parameter.sizes(), parameter.options().device(at::kMeta));
  int64_t bytes = 0;
  for (const at::Tensor& moment : state.rule().initial_moments(without_memory)) {
    bytes += moment.numel() * moment.element_size();
  }
  return bytes;
}

std::string prefix_of_state(size_t position) {
  return fmt::format("{}.", position);
}

}  // namespace

FusedOptimizer::FusedOptimizer(const std::vector<ParameterGroup>& groups, Setup setup)
    : Optimizer(trainable_parameters_of(groups)), setup_(std::move(setup)) {
  const Range range = Range::at_least(0);
  std::unordered_map<const at::TensorImpl*, size_t> group_of;
  for (const ParameterGroup& given : groups) {
    Group group{
        .learning_rate = range.check("the learning rate", given.learning_rate.value_or(setup_.learning_rate)),
        .weight_decay = range.check("the weight decay", given.weight_decay.value_or(setup_.weight_decay)),
    };
    for (const at::Tensor& parameter : given.parameters) {
      const auto [place, is_new] = group_of.emplace(parameter.unsafeGetTensorImpl(), groups_.size());
      if (place->second != groups_.size()) {
        throw ArgumentError(fmt::format("a parameter of {} is in the groups {} and {}; keep it in one",
                                        describe(parameter), place->second, groups_.size()));
      }
      if (is_new) {
        group.parameters.push_back(parameter);
        has_training_weights_ |= setup_.rule_for(parameter)->has_training_weights();
      }
      if (is_new && parameter.requires_grad()) {
        group.states.emplace_back(parameter, setup_.rule_for(parameter));
      }
    }
    groups_.push_back(std::move(group));
  }
}

std::vector<const ParameterState*> FusedOptimizer::all_states() const {
  std::vector<const ParameterState*> all;
  for (const Group& group : groups_) {
    for (const ParameterState& state : group.states) {
      all.push_back(&state);
    }
  }
  return all;
}

std::vector<at::Tensor> FusedOptimizer::parameters_with(const std::string& moment) const {
  std::vector<at::Tensor> found;
  for (const ParameterState* state : all_states()) {
    if (std::ranges::count(state->rule().moment_names(), moment) > 0) {
      found.push_back(state->parameter());
    }
  }
  return found;
}

bool FusedOptimizer::inherit_state(Optimizer& earlier) {
  const auto* other = dynamic_cast<const FusedOptimizer*>(&earlier);
  if (other == nullptr) {
    return false;
  }
  std::unordered_map<const at::TensorImpl*, ParameterState> inherited;
  for (const ParameterState* state : other->all_states()) {
    inherited.emplace(state->parameter().unsafeGetTensorImpl(), *state);
  }
  bool has_all = true;
  std::vector<at::Tensor> trainable;
  for (Group& group : groups_) {
    group.states.clear();
    for (const at::Tensor& parameter : group.parameters) {
      if (parameter.requires_grad()) {
        ParameterState& state = group.states.emplace_back(parameter, setup_.rule_for(parameter));
        const auto found = inherited.find(parameter.unsafeGetTensorImpl());
        has_all &= found == inherited.end() || state.inherit(found->second);
        trainable.push_back(parameter);
      }
    }
  }
  hold(trainable);
  lr_factor_ = other->lr_factor_;
  shard(other->ranks_, other->broadcast_);
  return has_all;
}

std::vector<double> FusedOptimizer::learning_rates() const {
  std::vector<double> lrs;
  lrs.reserve(groups_.size());
  for (const Group& group : groups_) {
    lrs.push_back(group.learning_rate * lr_factor_);
  }
  return lrs;
}

void FusedOptimizer::set_training(bool training) {
  if (!has_training_weights_ || std::exchange(is_training_, training) == training) {
    return;
  }
  const c10::NoGradGuard no_grad;
  for (Group& group : groups_) {
    for (ParameterState& state : group.states) {
      state.set_training(training);
    }
  }
  share_weights();
}

bool FusedOptimizer::update(double grad_factor, const StepOptions& /*options*/) {
  if (has_training_weights_ && !is_training_) {
    throw ArgumentError(fmt::format("{} needs set_training(true) before the forward pass of a step", setup_.name));
  }
  require_broadcast();
  const c10::NoGradGuard no_grad;
  StandIns stand_ins;
  for (KernelCall& call : plan_calls(/*counts_on_device=*/false, stand_ins)) {
    if (grad_factor != 1) {
      fold_in_clipping(call, grad_factor);
    }
    const DeviceScalar step = static_cast<double>(call.step.value_or(0));
    call.steps.assign(call.parameters.size(), step.to_tensor(float_beside(call.parameters.front())));
    run_update(call);
  }
  copy_back(stand_ins);
  share_weights();
  return true;
}

bool FusedOptimizer::can_step_on_device() const {
  return std::ranges::all_of(all_states(),
                             [](const ParameterState* state) { return state->rule().can_step_on_device(); });
}

std::optional<DeviceScalar> FusedOptimizer::gradient_norm_on_device() {
  merge_tied_gradients();
  const std::vector<at::Tensor> gradients = gradients_of(parameters());
  return gradients.empty() ? std::nullopt : std::optional(DeviceScalar(stacked_l2_norms(gradients).norm()));
}

void FusedOptimizer::step_on_device(const DeviceScalar& grad_norm, double max_grad_norm, const DeviceScalar& is_due) {
  const c10::NoGradGuard no_grad;
  StandIns stand_ins;
  std::vector<KernelCall> calls = plan_calls(/*counts_on_device=*/true, stand_ins);
  if (calls.empty()) {
    return;
  }
  const at::TensorOptions options = float_beside(calls.front().parameters.front());
  std::vector<at::Tensor> steps;
  for (const KernelCall& call : calls) {
    steps.insert(steps.end(), call.steps.begin(), call.steps.end());
  }
  at::_foreach_add_(steps, is_due.to_tensor(options), /*alpha=*/1);
  const at::Tensor skip = DeviceScalar(1).exceeds(is_due).to_tensor(options);
  // This is the reciprocal of `clip_factor`. `rsub` adds and divides in one kernel.
  const at::Tensor divisor = max_grad_norm > 0
                                 ? at::rsub(grad_norm.pending(), 1e-6 / max_grad_norm, -1 / max_grad_norm).clamp_min_(1)
                                 : at::Tensor();
  for (KernelCall& call : calls) {
    if (divisor.defined()) {
      fold_in_clipping(call, divisor);
    }
    call.skip = skip;
    run_update(call);
  }
  copy_back(stand_ins);
}

void FusedOptimizer::upload_learning_rates(const std::vector<double>& lr_factors, const DeviceScalar& choice,
                                           at::Device device) {
  const int64_t groups = std::ssize(groups_);
  if (!uploaded_learning_rates_.defined()) {
    uploaded_learning_rates_ = at::empty({groups}, at::device(device).dtype(at::kFloat));
  }
  std::vector<double> table;
  for (const double factor : lr_factors) {
    for (const Group& group : groups_) {
      table.push_back(group.learning_rate * factor);
    }
  }
  if (choice.known()) {
    for (int64_t group = 0; group < groups; ++group) {
      uploaded_learning_rates_[group].fill_(table.at((std::llround(choice.read()) * groups) + group));
    }
    return;
  }
  const at::Tensor rows = upload(at::tensor(table), device, at::kFloat).view({-1, groups});
  uploaded_learning_rates_.copy_(rows.index_select(0, choice.pending().to(at::kLong).view(1)).squeeze(0));
}

std::vector<KernelCall> FusedOptimizer::plan_calls(bool counts_on_device, StandIns& stand_ins) {
  std::vector<KernelCall> all;
  for (int64_t position = 0; Group& group : groups_) {
    std::vector<KernelCall> calls;
    for (ParameterState& state : group.states) {
      state.add_to(calls, counts_on_device, stand_ins);
    }
    for (KernelCall& call : calls) {
      call.learning_rate = group.learning_rate * lr_factor_;
      call.weight_decay = group.weight_decay;
      if (counts_on_device) {  // An uploaded rate is float32, and a step must not depend on which kind it gets.
        call.learning_rate = static_cast<float>(call.learning_rate);
        call.learning_rate_on_device =
            uploaded_learning_rates_.defined() ? uploaded_learning_rates_[position] : at::Tensor();
      }
      all.push_back(std::move(call));
    }
    ++position;
  }
  return all;
}

// ---- Sharding

void FusedOptimizer::shard(const Ranks& ranks, std::weak_ptr<const Broadcast> broadcast) {
  ranks_ = ranks;
  broadcast_ = std::move(broadcast);
  place_new_states();
}

/// A parameter that cannot be cut goes to the rank with the least state of such ones, the largest first.
void FusedOptimizer::place_new_states() {
  const c10::NoGradGuard no_grad;
  std::vector<ParameterState*> unplaced;
  std::vector<int64_t> loads(static_cast<size_t>(ranks_.size()));
  for (Group& group : groups_) {
    for (ParameterState& state : group.states) {
      if (const Partition& partition = state.partition(); partition.ranks != ranks_.size()) {
        unplaced.push_back(&state);
      } else if (!partition.dim) {
        loads[static_cast<size_t>(partition.owner)] += bytes_of_whole(state);
      }
    }
  }
  std::ranges::stable_sort(unplaced, std::greater(), [](const auto* state) { return bytes_of_whole(*state); });
  for (ParameterState* state : unplaced) {
    const at::Tensor& parameter = state->parameter();
    Partition partition{.ranks = ranks_.size()};
    if (state->rule().is_elementwise()) {
      partition.dim = Partition::dim_to_cut(parameter.sizes(), ranks_.size());
    }
    if (!partition.dim) {
      const auto least = std::ranges::min_element(loads);
      *least += bytes_of_whole(*state);
      partition.owner = least - loads.begin();
    }
    state->place(partition, ranks_.rank());
  }
}

std::shared_ptr<const FusedOptimizer::Broadcast> FusedOptimizer::require_broadcast() const {
  std::shared_ptr<const Broadcast> broadcast = broadcast_.lock();
  if (is_sharded() && !broadcast) {
    throw ArgumentError("this optimizer's state is sharded, so it steps only within a run with shard_optimizer_state");
  }
  return broadcast;
}

void FusedOptimizer::share_weights() const {
  for (int64_t rank = 0; is_sharded() && rank < ranks_.size(); ++rank) {
    std::vector<at::Tensor> parts;
    for (const ParameterState* state : all_states()) {
      // Only the first of a tie is updated, and another's owner would send its stale copy over that.
      const bool is_alias =
          std::ranges::any_of(ties_, [&](const auto& tie) { return tie.second.is_same(state->parameter()); });
      if (at::Tensor part = state->weights_of(rank); part.defined() && !is_alias) {
        parts.push_back(std::move(part));
      }
    }
    (*require_broadcast())(parts, rank);
  }
}

/// One parameter travels at a time, so that only rank 0 ever holds the whole.
SavedState FusedOptimizer::gather_state() const {
  SavedState whole;
  std::vector<double> steps;
  for (const ParameterState* state : all_states()) {
    SavedState own{.values = {{"step", state->steps_taken()}}};
    state->save(prefix_of_state(steps.size()), own.tensors);
    const std::vector<SavedState> all = ranks_.gather("gathering the optimizer's state", own);
    steps.push_back(all[static_cast<size_t>(state->partition().owner)].values.get<double>("step"));
    std::vector<TensorDict> shards(all.size());
    std::ranges::transform(all, shards.begin(), &SavedState::tensors);
    for (const auto& [name, tensor] : ranks_.is_main() ? state->join(shards) : TensorDict()) {
      whole.tensors.set(name, tensor);
    }
  }
  whole.values = saved_values(steps);
  return whole;
}

// ---- Saving and loading

JsonObject FusedOptimizer::saved_values(const std::vector<double>& steps) const {
  std::vector<double> lrs;
  std::vector<double> decays;
  for (const Group& group : groups_) {
    lrs.push_back(group.learning_rate);
    decays.push_back(group.weight_decay);
  }
  JsonObject values = {{"optimizer", setup_.name},
                       {"learning_rates", lrs},
                       {"weight_decays", decays},
                       {"lr_factor", lr_factor_},
                       {"steps", steps}};
  if (is_training_) {
    values.set("is_training", true);
  }
  return values;
}

void FusedOptimizer::save_state(SavedState& state) const {
  std::vector<double> steps;
  for (const ParameterState* own : all_states()) {
    own->save(prefix_of_state(steps.size()), state.tensors);
    steps.push_back(static_cast<double>(own->steps_taken()));
  }
  state.values = saved_values(steps);
  if (is_sharded()) {
    state.values.update({{"rank", ranks_.rank()}, {"world_size", ranks_.size()}});
  }
}

void FusedOptimizer::load_state(const SavedState& state) {
  const auto name = state.values.get<std::string>("optimizer");
  const auto lrs = state.values.get<std::vector<double>>("learning_rates");
  const auto decays = state.values.get<std::vector<double>>("weight_decays");
  const auto steps = state.values.get<std::vector<double>>("steps");
  const auto lr_factor = state.values.get<double>("lr_factor");
  if (name != setup_.name || lrs.size() != groups_.size() || decays.size() != groups_.size() ||
      steps.size() != parameters().size()) {
    throw ArgumentError(fmt::format("the state is of {} with {} groups and {} parameters, not of {} with {} and {}",
                                    name, lrs.size(), steps.size(), setup_.name, groups_.size(), parameters().size()));
  }
  const bool is_shard = state.values.contains("rank");
  if (is_shard && (state.values.get<int64_t>("rank") != ranks_.rank() ||
                   state.values.get<int64_t>("world_size") != ranks_.size())) {
    throw ArgumentError("the state is another rank's shard; a Trainer's checkpoint has the whole state");
  }
  const c10::NoGradGuard no_grad;
  std::vector<Group> loaded = groups_;  // The state is loaded into a copy, so that a failure changes nothing.
  size_t position = 0;
  for (size_t g = 0; g < loaded.size(); ++g) {
    if (!state.keep_settings) {
      loaded[g].learning_rate = lrs[g];
      loaded[g].weight_decay = decays[g];
    }
    for (ParameterState& own : loaded[g].states) {
      own.load(static_cast<int64_t>(Range::between(0, 1e15).check("a saved step count", steps[position])),
               prefix_of_state(position), state.tensors, is_shard);
      ++position;
    }
  }
  groups_ = std::move(loaded);
  lr_factor_ = lr_factor;
  is_training_ = state.values.contains("is_training");
}

}  // namespace stoker
