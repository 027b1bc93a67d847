#include <fmt/format.h>
#include <torch/optim/adagrad.h>
#include <torch/optim/lbfgs.h>
#include <torch/optim/rmsprop.h>

#include <stoker/optim/fused.h>
#include <stoker/optim/optimizer_registry.h>
#include <stoker/optim/torch_optimizer.h>

#include "core/messages/rethrow.h"
#include "optim/rules/factories.h"

namespace stoker {
namespace {

using Groups = std::vector<ParameterGroup>;

AdamOptions read_adam_or_amsgrad(OptionReader& read, const OptimizerDefaults& defaults) {
  AdamOptions options = read_adam(read, defaults);
  options.amsgrad = read.get("amsgrad", false);
  return options;
}

std::shared_ptr<Optimizer> make_adamw(OptionReader& read, const Groups& groups, const OptimizerDefaults& defaults) {
  return adamw(groups, read_adam_or_amsgrad(read, defaults));
}

std::shared_ptr<Optimizer> make_adam(OptionReader& read, const Groups& groups, const OptimizerDefaults& defaults) {
  return adam(groups, read_adam_or_amsgrad(read, defaults));
}

std::shared_ptr<Optimizer> make_sgd(OptionReader& read, const Groups& groups, const OptimizerDefaults& defaults) {
  return sgd(groups, {.learning_rate = read.get("lr", defaults.learning_rate),
                      .momentum = read.get("momentum", 0.0),
                      .dampening = read.get("dampening", 0.0),
                      .weight_decay = read.get("weight_decay", defaults.weight_decay),
                      .nesterov = read.get("nesterov", false)});
}

template <class TorchOptimizer, class Options>
std::shared_ptr<Optimizer> with_groups(const Groups& groups, const Options& options) {
  std::vector<torch::optim::OptimizerParamGroup> torch_groups;
  for (const ParameterGroup& group : groups) {
    torch_groups.emplace_back(group.parameters);
  }
  auto optimizer = std::make_shared<TorchOptimizer>(std::move(torch_groups), options);
  // These are set afterwards, because the constructor treats a group's weight decay of 0 as unset and replaces it.
  for (size_t i = 0; i < groups.size(); ++i) {
    auto& own = static_cast<Options&>(optimizer->param_groups()[i].options());
    own.lr(groups[i].learning_rate.value_or(options.lr()));
    own.weight_decay(groups[i].weight_decay.value_or(options.weight_decay()));
  }
  return torch_optimizer(std::move(optimizer));
}

std::shared_ptr<Optimizer> make_rmsprop(OptionReader& read, const Groups& groups, const OptimizerDefaults& defaults) {
  torch::optim::RMSpropOptions options(read.get("lr", defaults.learning_rate));
  options.alpha(read.get("alpha", options.alpha()));
  options.eps(read.get("eps", options.eps()));
  options.weight_decay(read.get("weight_decay", defaults.weight_decay));
  options.momentum(read.get("momentum", options.momentum()));
  options.centered(read.get("centered", options.centered()));
  return with_groups<torch::optim::RMSprop>(groups, options);
}

std::shared_ptr<Optimizer> make_adagrad(OptionReader& read, const Groups& groups, const OptimizerDefaults& defaults) {
  torch::optim::AdagradOptions options(read.get("lr", defaults.learning_rate));
  options.lr_decay(read.get("lr_decay", options.lr_decay()));
  options.eps(read.get("eps", options.eps()));
  options.weight_decay(read.get("weight_decay", defaults.weight_decay));
  options.initial_accumulator_value(read.get("initial_accumulator_value", options.initial_accumulator_value()));
  return with_groups<torch::optim::Adagrad>(groups, options);
}

std::shared_ptr<Optimizer> make_lbfgs(OptionReader& read, const Groups& groups, const OptimizerDefaults& defaults) {
  std::vector<at::Tensor> parameters;
  for (const ParameterGroup& group : groups) {
    if (group.weight_decay.value_or(defaults.weight_decay) != 0 || group.learning_rate) {
      throw ArgumentError("L-BFGS has one rate and no weight decay; set weight_decay to 0, and add a term to the loss");
    }
    parameters.insert(parameters.end(), group.parameters.begin(), group.parameters.end());
  }
  torch::optim::LBFGSOptions options(read.get("lr", defaults.learning_rate));
  options.max_iter(read.get("max_iter", options.max_iter()));
  options.max_eval(read.find<int64_t>("max_eval"));
  options.tolerance_grad(read.get("tolerance_grad", options.tolerance_grad()));
  options.tolerance_change(read.get("tolerance_change", options.tolerance_change()));
  options.history_size(read.get("history_size", options.history_size()));
  if (std::string search = read.choose("line_search_fn", {"none", "strong_wolfe"}); search != "none") {
    options.line_search_fn(std::move(search));
  }
  return torch_optimizer(std::make_shared<torch::optim::LBFGS>(std::move(parameters), options));
}

}  // namespace

OptimizerDefaults read_rates(OptionReader& read, OptimizerDefaults defaults) {
  defaults.learning_rate = read.get("lr", defaults.learning_rate);
  defaults.weight_decay = read.get("weight_decay", defaults.weight_decay);
  return defaults;
}

AdamOptions read_adam(OptionReader& read, const OptimizerDefaults& defaults) {
  const OptimizerDefaults rates = read_rates(read, defaults);
  const auto [beta1, beta2] = read_numbers<2>(read, "betas", {defaults.adam_beta1, defaults.adam_beta2});
  return {.learning_rate = rates.learning_rate,
          .beta1 = beta1,
          .beta2 = beta2,
          .epsilon = read.get("eps", defaults.adam_epsilon),
          .weight_decay = rates.weight_decay};
}

OptimizerRegistry& optimizer_registry() {
  static OptimizerRegistry registry("optimizer", {
                                                     {"adamw", make_adamw},
                                                     {"adamw_8bit", make_adamw_8bit},
                                                     {"adam", make_adam},
                                                     {"muon", make_muon},
                                                     {"schedule_free_adamw", make_schedule_free_adamw},
                                                     {"adafactor", make_adafactor},
                                                     {"lion", make_lion},
                                                     {"sgd", make_sgd},
                                                     {"rmsprop", make_rmsprop},
                                                     {"adagrad", make_adagrad},
                                                     {"lbfgs", make_lbfgs},
                                                     // Hugging Face also has these names.
                                                     {"adamw_torch", make_adamw},
                                                     {"adamw_torch_fused", make_adamw},
                                                     {"adamw_bnb_8bit", make_adamw_8bit},
                                                 });
  return registry;
}

std::shared_ptr<Optimizer> get_optimizer(const Spec& spec, const Groups& groups, const OptimizerDefaults& defaults) {
  try {
    return optimizer_registry().create(spec, groups, defaults);
  } catch (const c10::Error&) {
    rethrow_as<ArgumentError>(fmt::format("building the optimizer '{}'", spec.name));
  }
}

}  // namespace stoker
