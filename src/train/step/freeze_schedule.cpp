#include "train/step/freeze_schedule.h"

#include <algorithm>
#include <set>
#include <utility>

#include <fmt/format.h>

#include <stoker/core/error.h>

#include "core/name_patterns.h"
#include "core/tensors/ties.h"
#include "nn/peft/freezing.h"
#include "nn/walk.h"

namespace stoker {
namespace {

/// Returns the parameters and buffers to freeze. Tied names are one weight, so a pattern for one is for all.
std::set<std::string> names_to_freeze(const Model& model, const TrainingArguments& args) {
  const TensorDict tensors = all_model_tensors(model);
  const std::vector<std::string> names = tensors.names();
  require_matches(args.freeze, names, "parameter to freeze");
  require_matches(args.freeze_except, names, "parameter for freeze_except");
  const std::vector<size_t> first = first_of_each_tie(tensors.tensors());
  std::vector<bool> is_chosen(names.size(), args.freeze.empty());
  std::vector<bool> is_exempt(names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    is_chosen[first[i]] = is_chosen[first[i]] || name_matches_any(names[i], args.freeze);
    is_exempt[first[i]] = is_exempt[first[i]] || name_matches_any(names[i], args.freeze_except);
  }
  std::set<std::string> frozen;
  for (size_t i = 0; i < names.size(); ++i) {
    if (is_chosen[first[i]] && !is_exempt[first[i]]) {
      frozen.insert(names[i]);
    }
  }
  return frozen;
}

/// A norm keeps its statistics if those are named, or if its weight and bias are frozen.
std::vector<std::shared_ptr<torch::nn::Module>> frozen_norms(torch::nn::Module& root,
                                                             const std::set<std::string>& frozen) {
  std::vector<std::shared_ptr<torch::nn::Module>> norms;
  walk(root, "", [&](const std::string& name, torch::nn::Module& part) {
    // One that the user has put in evaluation mode must stay so after the freezing.
    if (!part.named_buffers(/*recurse=*/false).contains("running_mean") ||
        (root.is_training() && !part.is_training())) {
      return;
    }
    const std::vector<std::string> own = part.named_parameters(/*recurse=*/false).keys();
    const auto is_frozen = [&](const std::string& each) { return frozen.contains(child_name(name, each)); };
    if (is_frozen("running_mean") || (!own.empty() && std::ranges::all_of(own, is_frozen))) {
      norms.push_back(part.shared_from_this());
    }
  });
  return norms;
}

}  // namespace

FreezeSchedule::FreezeSchedule(const Model& model, const TrainingArguments& args, const Logger& logger)
    : model_(&model), args_(&args) {
  if (args.freeze.empty() && args.freeze_except.empty()) {
    return;
  }
  const std::set<std::string> frozen = names_to_freeze(model, args);
  int64_t left = 0;
  for (const auto& [name, parameter] : model.named_parameters()) {
    if (parameter.requires_grad() && frozen.contains(name)) {
      parameters_.push_back(parameter);
    } else if (parameter.requires_grad()) {
      ++left;
    }
  }
  if (left == 0) {
    throw ArgumentError("freeze and freeze_except leave no parameter to train; freeze fewer, or exempt the head");
  }
  if (torch::nn::Module* root = detail::find_module(model)) {
    norms_ = frozen_norms(*root, frozen);
  } else if (std::ranges::any_of(frozen, [](const std::string& name) { return name.ends_with("running_mean"); })) {
    logger.warn("the frozen batch norms still update their statistics, since this model has no LibTorch modules");
  }
  logger.info(fmt::format("{} parameter tensors train, and {} are frozen{}", left, parameters_.size(),
                          norms_.empty() ? "" : fmt::format("; {} batch norms keep their statistics", norms_.size())));
  detail::set_trainable(parameters_, false);
}

void FreezeSchedule::unfreeze_if_due(const TrainerState& state) {
  if ((args_->unfreeze_after_steps && state.global_step >= *args_->unfreeze_after_steps) ||
      (args_->unfreeze_after_epochs && state.epoch >= *args_->unfreeze_after_epochs)) {
    unfreeze();
  }
}

void FreezeSchedule::hold_statistics() const {
  for (const std::shared_ptr<torch::nn::Module>& norm : norms_) {
    norm->eval();
  }
}

void FreezeSchedule::unfreeze() {
  detail::set_trainable(std::exchange(parameters_, {}), true);
  for (const std::shared_ptr<torch::nn::Module>& norm : std::exchange(norms_, {})) {
    norm->train(model_->is_training());
  }
}

}  // namespace stoker
