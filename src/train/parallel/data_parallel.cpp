#include "train/parallel/data_parallel.h"

#include <algorithm>
#include <array>
#include <unordered_map>
#include <utility>

#include <ATen/ops/stack.h>
#include <c10/util/hash.h>

#include <stoker/core/error.h>
#include <stoker/core/state_dict.h>

#include "core/json/json_values.h"
#include "train/parallel/broadcast.h"

namespace stoker {
namespace {

constexpr int64_t kEndOfStep = -1;

/// An optimizer lists its parameters by group. The model's own order is nearer to that of the forward pass.
std::vector<at::Tensor> in_order_of(const Model& model, std::vector<at::Tensor> parameters) {
  std::unordered_map<const at::TensorImpl*, size_t> positions;
  for (const auto& [name, parameter] : model.named_parameters()) {
    positions.try_emplace(parameter.unsafeGetTensorImpl(), positions.size() + 1);
  }
  std::ranges::stable_sort(parameters, {},
                           [&](const at::Tensor& each) { return positions[each.unsafeGetTensorImpl()]; });
  return parameters;
}

/// Turns a rank's weights into numbers of items, which mean the same on every rank.
StepTotals in_items(StepTotals totals, const DeviceScalar& items_per_weight) {
  totals.weighted_loss = totals.weighted_loss * items_per_weight;
  totals.weight = totals.weight * items_per_weight;
  for (DeviceScalar& weight : totals.gradient_weights) {
    weight = weight * items_per_weight;
  }
  return totals;
}

size_t shapes_digest(const TensorDict& tensors) {
  size_t digest = 0;
  for (const auto& [name, tensor] : tensors) {
    digest = c10::get_hash(digest, tensor.sizes());
  }
  return digest;
}

}  // namespace

DataParallel::DataParallel(const Ranks& ranks, Model& model, const TrainingArguments& args, at::Device device,
                           const Logger& logger)
    : ranks_(ranks),
      model_(&model),
      args_(&args),
      device_(device),
      group_(ranks.open_process_group(device, logger)),
      followed_(static_cast<size_t>(ranks.size())) {}

void DataParallel::broadcast_weights() {
  require_same_model(ranks_, *model_);
  broadcast_tensors(*group_, state_dict(*model_).tensors(), 0);
  share_encoded_tensors(ranks_, state_dict(*model_));
}

void DataParallel::set_optimizers(const std::vector<NamedOptimizer>& optimizers) {
  reducers_.clear();
  layouts_.clear();
  std::vector<at::Tensor> outside_model;
  const std::vector<at::Tensor> known = model_->named_parameters().tensors();
  for (const NamedOptimizer& named : optimizers) {
    const std::vector<at::Tensor>& parameters = named.optimizer->parameters();
    reducers_.emplace_back(in_order_of(*model_, parameters), *group_, args_->ddp_bucket_cap_mb * (1U << 20U),
                           can_overlap());
    std::ranges::copy_if(parameters, std::back_inserter(outside_model), [&](const at::Tensor& parameter) {
      return std::ranges::none_of(known, [&](const at::Tensor& other) { return other.is_same(parameter); });
    });
  }
  broadcast_tensors(*group_, outside_model, 0);
}

int64_t DataParallel::most_batches(int64_t own, int64_t wanted, bool is_length_exact) {
  reads_batches_ = true;
  if (is_length_exact) {
    return wanted;
  }
  // A rank with all the batches that it wanted knows the answer, so it tells the others and goes on without waiting.
  wait_for_most_batches_ = ranks_.maximum_async("beginning a step", own);
  return own == wanted ? own : std::exchange(wait_for_most_batches_, {})();
}

void DataParallel::begin_overlap(const std::function<DeviceScalar()>& to_item_sums) {
  // With two optimizers, the buckets could leave in another order on another rank.
  is_overlapping_ = reducers_.size() == 1 && can_overlap();
  if (is_overlapping_) {
    reducers_.front().begin_overlap(to_item_sums);
  }
}

void DataParallel::note_backward() {
  if (is_overlapping_ && !since_backward_) {
    since_backward_.emplace();
  }
}

/// Buckets that left during the backward pass are right only if `training_step` has left their gradients alone since.
void DataParallel::check_for_gradient_edits(bool called_backward) {
  const bool may_have_edited = since_backward_ ? since_backward_->saw_any() : !called_backward;
  since_backward_.reset();
  if (is_overlapping_ && may_have_edited) {
    reducers_.front().stop_sending_early();
  }
}

void DataParallel::end_overlap() {
  since_backward_.reset();
  if (std::exchange(is_overlapping_, false)) {
    reducers_.front().end_overlap();
  }
}

std::optional<size_t> DataParallel::reduce_gradients(std::optional<size_t> optimizer, const GradientScale& scale,
                                                     StepTotals& totals) {
  const DeviceScalar to_item_sums = scale.to_item_sums();
  if (reducers_.size() == 1) {
    reducers_.front().catch_up(to_item_sums);
  }
  if (wait_for_most_batches_) {
    std::exchange(wait_for_most_batches_, {})();
  }
  layouts_.resize(std::max(layouts_.size(), reductions_in_step_ + 1));
  Layouts& layouts = layouts_[reductions_in_step_++];
  totals = exchange(own_layout(optimizer, totals), in_items(totals, scale.items_per_weight()), layouts);

  const std::optional<size_t> turn = agree_on_turn(layouts);
  const auto differs = [&](const nlohmann::json& layout) { return layout["buffers"] != layouts.front()["buffers"]; };
  if (!turn && std::ranges::any_of(layouts, differs)) {
    throw ModelError("the model's buffers have other shapes on other ranks; turn ddp_broadcast_buffers off");
  }
  const size_t first = turn.value_or(0);
  const size_t end = turn ? *turn + 1 : reducers_.size();
  for (size_t i = first; i < end; ++i) {
    std::vector<nlohmann::json> notes(layouts.size());
    std::ranges::transform(layouts, notes.begin(), [&](const nlohmann::json& layout) { return layout["notes"].at(i); });
    reducers_[i].send_the_rest(notes, to_item_sums);
  }
  for (size_t i = first; i < end; ++i) {
    const DeviceScalar& items = totals.gradient_weights[i];
    reducers_[i].receive(where_positive(items, safe_divide(1, items), 1));
  }
  return turn;
}

nlohmann::json DataParallel::own_layout(std::optional<size_t> optimizer, const StepTotals& totals) const {
  nlohmann::json layout = {
      {"buffers", args_->ddp_broadcast_buffers && !optimizer ? shapes_digest(model_->named_buffers()) : 0},
      {"turn", optimizer ? static_cast<int64_t>(*optimizer) : kEndOfStep},
      {"terms", totals.losses.emptied().to_json()},
      {"batches", totals.batches}};
  for (const GradientReducer& reducer : reducers_) {
    layout["notes"].push_back(reducer.notes());
  }
  return layout;
}

StepTotals DataParallel::exchange(const nlohmann::json& layout, const StepTotals& own, Layouts& layouts) {
  constexpr std::string_view kPurpose = "averaging a step's gradients";
  if (!layouts.empty()) {
    bool has_changed = layout != layouts[static_cast<size_t>(ranks_.rank())];
    // The flag gets a message of its own where reading it would wait for an accelerator. It does too where the
    // application's code runs between steps, since only a message can tell that the ranks are out of step.
    const bool needs_message = !device_.is_cpu() || !reads_batches_;
    if (needs_message) {
      has_changed = ranks_.maximum(kPurpose, has_changed ? 1 : 0) > 0;
    }
    if (std::optional<StepTotals> totals =
            needs_message && has_changed ? std::nullopt : all_reduce_totals(own, layouts, has_changed)) {
      return *std::move(totals);
    }
  }
  layouts.clear();
  for (const SavedState& message : ranks_.gather(kPurpose, {.values = JsonObject::from_json(layout)})) {
    layouts.push_back(message.values.json());
  }
  return all_reduce_totals(own, layouts, /*has_changed=*/false).value_or(own);
}

std::optional<StepTotals> DataParallel::all_reduce_totals(const StepTotals& own, const Layouts& layouts,
                                                          bool has_changed) {
  StepTotals totals = own;
  totals.losses = {};
  for (const nlohmann::json& layout : layouts) {  // This gives every rank the loss terms of all, in one order.
    totals.losses.add(LossMeter::from_json(member(layout, "terms")));
    totals.batches = std::max(totals.batches, read_member<int64_t>(layout, "batches"));
  }
  if (!has_changed) {  // A new loss term would change the tensor's size.
    totals.losses.add(own.losses);
  }
  DeviceScalar changes = has_changed ? 1 : 0;
  std::vector<DeviceScalar*> numbers = totals.losses.numbers();
  numbers.insert(numbers.end(),
                 {&totals.found_non_finite, &totals.weighted_loss, &totals.weight, &totals.samples, &totals.tokens});
  for (DeviceScalar& weight : totals.gradient_weights) {
    numbers.push_back(&weight);
  }
  if (device_.is_cpu()) {
    numbers.push_back(&changes);
  }

  const at::TensorOptions options = at::device(device_).dtype(device_.is_cpu() ? at::kDouble : at::kFloat);
  std::vector<at::Tensor> tensors(numbers.size());
  std::ranges::transform(numbers, tensors.begin(),
                         [&](const DeviceScalar* number) { return number->to_tensor(options); });
  const at::Tensor sums = at::stack(tensors);
  group_->all_reduce_async(sums)();
  for (int64_t i = 0; DeviceScalar* number : numbers) {
    *number = DeviceScalar(sums[i++]);
  }
  return changes.read() > 0 ? std::nullopt : std::optional(std::move(totals));
}

std::optional<size_t> DataParallel::agree_on_turn(const Layouts& layouts) {
  const auto turn_of = [](const nlohmann::json& layout) { return read_member<int64_t>(layout, "turn"); };
  const auto leader =
      std::ranges::find_if(layouts, [&](const nlohmann::json& layout) { return turn_of(layout) != kEndOfStep; });
  const int64_t turn = leader != layouts.end() ? turn_of(*leader) : kEndOfStep;
  source_rank_ = 0;
  for (size_t rank = layouts.size(); rank-- > 0;) {
    followed_[rank] = followed_[rank] || turn_of(layouts[rank]) != turn;
    if (!followed_[rank] && read_member<int64_t>(layouts[rank], "batches") > 0) {
      source_rank_ = static_cast<int64_t>(rank);
    }
  }
  return turn != kEndOfStep ? std::optional(static_cast<size_t>(turn)) : std::nullopt;
}

void DataParallel::end_step() {
  // A training step that updates may also change weights, as a WGAN's clipping does, and those that followed missed it.
  if (std::ranges::count(followed_, true) > 0) {
    broadcast_tensors(*group_, model_->named_parameters().tensors(), source_rank_);
  }
  if (args_->ddp_broadcast_buffers) {
    broadcast_tensors(*group_, model_->named_buffers().tensors(), source_rank_);
  }
  followed_.assign(followed_.size(), false);
  reductions_in_step_ = 0;
}

Requests DataParallel::agree(const Requests& own) {
  Requests all = own;
  TrainerControl& control = all.control;
  const std::array flags = {&control.should_training_stop, &control.should_epoch_stop,
                            &control.should_log,           &control.should_evaluate,
                            &control.should_save,          &all.interrupt,
                            &all.save_has_ended,           &all.has_failed};
  uint64_t bits = 0;
  for (size_t i = 0; i < flags.size(); ++i) {
    bits |= static_cast<uint64_t>(*flags[i]) << i;
  }
  for (const int64_t of_rank : ranks_.gather("deciding what follows a step", static_cast<int64_t>(bits))) {
    bits |= static_cast<uint64_t>(of_rank);
  }
  for (size_t i = 0; i < flags.size(); ++i) {
    *flags[i] = ((bits >> i) & 1U) != 0;
  }
  return all;
}

}  // namespace stoker
