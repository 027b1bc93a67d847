#include <utility>

#include <fmt/format.h>

#include <stoker/nn/summary.h>
#include <stoker/train/callbacks/logging.h>
#include <stoker/train/trainer.h>

#include "core/messages/text.h"
#include "core/tensors/ties.h"
#include "io/files/file.h"
#include "kernels/cpu/dispatch.h"
#include "kernels/substitution.h"
#include "runtime/device/placement.h"
#include "train/trainer_parts.h"

namespace stoker {
namespace {

int64_t count_trainable(const Model& model) {
  const std::vector<at::Tensor> parameters = model.named_parameters().tensors();
  const std::vector<size_t> first = first_of_each_tie(parameters);
  int64_t count = 0;
  for (size_t i = 0; i < parameters.size(); ++i) {
    count += first[i] == i && parameters[i].requires_grad() ? parameters[i].numel() : 0;
  }
  return count;
}

}  // namespace

void LoggingCallback::on_train_begin(const CallbackContext& context) {
  const int64_t steps = context.state.max_steps;
  const int64_t ranks = context.state.world_size;
  context.logger.info(fmt::format("training {} parameters{} on {}{}", count_trainable(context.model),
                                  steps > 0 ? fmt::format(" for {} steps", steps) : "", context.trainer.device().str(),
                                  ranks > 1 ? fmt::format(", with {} ranks", ranks) : ""));
  const TrainingArguments& args = context.args;
  const bool substitutes = args.use_fused_kernels && context.trainer.device().is_cpu() && !args.fp16;
  if (const char* instruction_set = substitutes ? fused::SubstitutionScope::instruction_set() : nullptr) {
    context.logger.info(fmt::format("Stoker's {} kernels replace some operators (use_fused_kernels)", instruction_set));
  }
  if (args.bf16 && context.trainer.device().is_cpu() && cpu_emulates_bfloat16()) {
    context.logger.warn("bf16 is slower than float32 here, since this processor has neither AVX512-BF16 nor AMX");
  }
  if (args.log_model_summary) {
    const std::string summary = summarize(context.model);
    context.logger.info("the model:\n" + summary);
    context.trainer.log_text("model", summary);
  }
}

void LoggingCallback::on_log(const CallbackContext& context, const Metrics& logs) {
  if (!context.logger.enabled(LogLevel::Info)) {
    return;
  }
  std::vector<std::string> figures;
  size_t losses = 0;
  for (const auto& [name, value] : logs) {
    // An evaluation's speeds would take most of the lines, and the files have them.
    if (name != "step" && name != "epoch" && !(name.starts_with("eval_") && name.ends_with("_per_second"))) {
      const auto place = name.ends_with("loss") ? figures.begin() + static_cast<ptrdiff_t>(losses++) : figures.end();
      figures.insert(place, fmt::format("  {} {}", name == "learning_rate" ? "lr" : name, format_figure(value)));
    }
  }
  // Pushed batches and streams have no fraction of an epoch to show.
  const std::string epoch = context.state.epoch > 0 ? fmt::format("  epoch {:.2f}", context.state.epoch) : "";
  std::string line = fmt::format("step {}{}", context.state.logged_step(), epoch);
  for (const std::string& figure : figures) {
    if (line.size() + figure.size() > kLogColumns) {
      context.logger.info(std::exchange(line, ""));
    }
    line += figure;
  }
  context.logger.info(line);
}

void LoggingCallback::on_train_end(const CallbackContext& context) {
  const std::filesystem::path folder = context.args.output_dir;
  if (folder.empty() || context.state.interrupted ||
      TrainerParts::of(context.trainer).context.kind() != RunKind::Real) {
    return;
  }
  context.logger.info(fmt::format("the results are in '{}'", to_utf8(folder)));
  if (path_exists(folder / "report.html")) {
    context.logger.info(fmt::format("open '{}'", to_utf8(folder / "report.html")));
  }
}

}  // namespace stoker
