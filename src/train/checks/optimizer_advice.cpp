#include "train/checks/optimizer_advice.h"

#include <algorithm>
#include <unordered_set>

#include <fmt/format.h>

#include "core/messages/text.h"
#include "optim/fused_optimizer.h"

namespace stoker {
namespace {

void report_muons_choice(const FusedOptimizer& optimizer, const Model& model, const Logger& logger) {
  std::unordered_set<const at::TensorImpl*> of_adamw;
  for (const at::Tensor& parameter : optimizer.parameters_with("exp_avg")) {
    of_adamw.insert(parameter.unsafeGetTensorImpl());
  }
  std::vector<std::string> matrices;
  for (const auto& [name, parameter] : model.named_parameters()) {
    if (parameter.dim() > 1 && of_adamw.erase(parameter.unsafeGetTensorImpl()) > 0) {
      matrices.push_back(name);
    }
  }
  const size_t count = optimizer.parameters_with("momentum").size();
  if (count == 0) {
    logger.warn("optim is muon, but AdamW trains everything, since there is no hidden matrix; see muon_parameters");
    return;
  }
  logger.info(
      fmt::format("Muon trains {} matrices, and AdamW the vectors{}", count, matrices.empty() ? "" : " and these:"));
  for (const std::string& line : wrap_words(join_first(matrices), kLogColumns - 2)) {
    logger.info("  " + line);
  }
}

}  // namespace

void advise_on_optimizer(const Optimizer& optimizer, const TrainerConfig& config, const Logger& logger) {
  const std::string& name = config.args.optim.name;
  const double default_learning_rate = TrainingArguments().learning_rate;
  if (name == "lbfgs" && std::ranges::count(optimizer.learning_rates(), default_learning_rate) > 0) {
    logger.warn(fmt::format("learning_rate has its default of {}, but L-BFGS usually takes 1, on a constant schedule",
                            default_learning_rate));
  }
  if (const std::string& schedule = config.args.lr_scheduler_type.name;
      name == "schedule_free_adamw" && !config.lr_scheduler && !schedule.starts_with("constant")) {
    logger.warn(
        fmt::format("the {} schedule is applied, but schedule_free_adamw needs no decay; set "
                    "lr_scheduler_type to constant_with_warmup",
                    schedule));
  }
  if (name == "muon") {
    report_muons_choice(dynamic_cast<const FusedOptimizer&>(optimizer), *config.model, logger);
  }
}

}  // namespace stoker
