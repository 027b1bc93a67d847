#include "train/flags.h"

#include <algorithm>
#include <filesystem>

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/core/spec.h>

#include "common/checks.h"
#include "common/command_line.h"
#include "common/words.h"
#include "train/fields.h"
#include "train/metrics.h"

namespace app {
namespace {

using stoker::ArgumentError;

stoker::TrainingArguments default_arguments(const TrainFlags& flags) {
  if (flags.train.empty()) {
    return {.output_dir = ""};
  }
  return {.output_dir = "runs/train",
          .eval_strategy = flags.eval.empty() ? stoker::IntervalStrategy::No : stoker::IntervalStrategy::Epoch,
          .save_total_limit = 2,
          .stop_on_signal = true};
}

void settle_predictions(TrainFlags& flags) {
  if (flags.predict_file.empty()) {
    if (!flags.predictions.empty()) {
      throw ArgumentError("--predictions needs --predict_file, which has the inputs");
    }
    return;
  }
  if (flags.predictions.empty()) {
    flags.predictions = (std::filesystem::path(flags.args.output_dir) / "predictions.npy").string();
  }
  if (const std::string extension = extension_of(flags.predictions);
      extension != ".npy" && extension != ".safetensors" && extension != ".csv") {
    throw ArgumentError(
        fmt::format("--predictions must end in .npy, .safetensors or .csv, but is '{}'", flags.predictions));
  }
  check_output_file("--predictions", flags.predictions, {flags.model, flags.train, flags.eval, flags.predict_file});
}

void check(const TrainFlags& flags) {
  if (flags.model.empty()) {
    throw ArgumentError("give --model FILE.pt2, as stoker_export.export or torch.export.save writes it");
  }
  if (flags.train.empty() && flags.eval.empty() && flags.predict_file.empty()) {
    throw ArgumentError("give --train, --eval or --predict_file");
  }
  const auto is_table = [](const std::string& source) { return !source.empty() && !holds_arrays(source); };
  if ((!flags.input_columns.empty() || !flags.label_columns.empty()) && !is_table(flags.train) &&
      !is_table(flags.eval) && !is_table(flags.predict_file)) {
    throw ArgumentError(
        "--input_columns and --label_column are for a table; name an array of labels with --label_names");
  }
  if (flags.args.label_names.empty()) {
    throw ArgumentError("--label_names must name the labels");
  }
  if (flags.adapter.kind != "none" && flags.adapter.kind != "lora") {
    throw ArgumentError(fmt::format("--adapter must be none or lora, but is '{}'", flags.adapter.kind));
  }
  flags.adapter.check(flags.model, flags.args);
  if (!flags.adapter.is_on() && (!flags.adapter.targets.empty() || !flags.modules_to_save.empty())) {
    throw ArgumentError("--adapter_targets and --modules_to_save need --adapter lora");
  }
  if (flags.adapter.is_on() && flags.train.empty()) {
    throw ArgumentError("--adapter needs --train");
  }
}

}  // namespace

std::optional<stoker::ClassOptions> TrainFlags::classes() const {
  const stoker::Spec spec(loss.empty() ? "none" : loss);
  stoker::ClassOptions options;
  if (spec.name.starts_with("binary_") || spec.name == "dice") {
    options.threshold = spec.name == "binary_cross_entropy" ? 0.5 : 0.0;
  } else if (spec.name != "cross_entropy" && spec.name != "nll" && spec.name != "focal") {
    return std::nullopt;
  }
  if (spec.options.contains("class_dim")) {
    options.class_dim = spec.options.get<int64_t>("class_dim");
  }
  if (spec.options.contains("ignore_index")) {
    options.ignore_index = spec.options.get<int64_t>("ignore_index");
  }
  return options;
}

std::optional<TrainFlags> read_train_flags(int argc, char** argv) {
  TrainFlags flags;
  CommandLine line("Trains, evaluates and runs a model that was exported from PyTorch.");
  line.add("--model", flags.model, "A .pt2 file of stoker_export.export or torch.export.save.");
  line.add("--train", flags.train,
           "A .npz or .safetensors file with an array for each argument of forward and for the labels. Or .npy files, "
           "in a folder or with commas between them. Or a table.");
  line.add("--eval", flags.eval, "Data to evaluate on, in any of those forms.");
  line.add("--loss", flags.loss,
           "cross_entropy, nll, focal, dice, binary_cross_entropy, binary_cross_entropy_with_logits, "
           "binary_focal_with_logits, mse, l1 or huber, as a name or as JSON with options. Leave it out if the model "
           "returns its own loss.");
  line.add("--metrics", flags.metrics, fmt::format("Any of {}, with commas between them.", kMetricNames));
  line.add("--input_columns", flags.input_columns,
           "A table's inputs, with commas between them. The default is all but the labels.");
  line.add("--label_column", flags.label_columns,
           "A table's labels, or several columns of numbers. The default is one named label, target or y.");
  flags.table.add_to(line, "The columns are then named 1, 2 and so on.");
  line.add("--fill_missing", flags.fill_missing,
           "The number for a table's missing inputs, which are otherwise errors.");
  line.add("--adapter", flags.adapter.kind, "none, or lora to train only low-rank adapters.");
  line.add("--adapter_rank", flags.adapter.rank, "LoRA's rank.");
  line.add("--adapter_targets", flags.adapter.targets,
           "The layers that get LoRA, such as query,value. The default is every linear one.");
  line.add("--modules_to_save", flags.modules_to_save,
           "The modules that are trained in full beside LoRA, such as a new head.");
  line.add("--predict_file", flags.predict_file,
           "Data to predict for, in any of the forms of --train. It needs no labels.");
  line.add("--predictions", flags.predictions,
           "The .npy, .safetensors or .csv file to write. The default is predictions.npy in output_dir.");
  const std::optional<stoker::TrainingArguments> args =
      line.parse(argc, argv, [&] { return default_arguments(flags); });
  if (!args) {
    return std::nullopt;
  }
  flags.args = *args;
  std::ranges::transform(flags.metrics, flags.metrics.begin(), lower_case);
  check(flags);
  settle_predictions(flags);
  return flags;
}

}  // namespace app
