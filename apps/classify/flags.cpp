#include "classify/flags.h"

#include <stoker/core/error.h>

#include "common/checks.h"
#include "common/command_line.h"
#include "common/embedding_size.h"

namespace app {
namespace {

bool uses_a_trained_model(const ClassifyFlags& flags) {
  return flags.train.empty() && !(flags.eval.empty() && flags.predict.empty() && flags.predict_file.empty());
}

stoker::TrainingArguments defaults_for(const ClassifyFlags& flags) {
  using stoker::IntervalStrategy;
  if (uses_a_trained_model(flags)) {
    return {.output_dir = "", .per_device_eval_batch_size = 32};
  }
  return {.output_dir = "runs/classify",
          .per_device_train_batch_size = 32,
          .per_device_eval_batch_size = 32,
          .learning_rate = flags.adapter.is_on() ? 2e-3 : 3e-4,
          .warmup_ratio = 0.1,
          .weight_decay = 0.01,
          .logging_steps = 50,
          .eval_strategy = flags.eval.empty() ? IntervalStrategy::No : IntervalStrategy::Epoch,
          .save_strategy = IntervalStrategy::Epoch,
          .save_total_limit = 2,
          .group_by_length = true,
          .stop_on_signal = true};
}

void check(const ClassifyFlags& flags) {
  if (flags.train.empty() && !uses_a_trained_model(flags)) {
    throw stoker::ArgumentError(
        "give --train FILE to fine-tune, or a fine-tuned --model with --eval FILE, --predict TEXT or --predict_file "
        "FILE");
  }
  flags.adapter.check(flags.model, flags.args);
  if (flags.train.empty() && (flags.adapter.is_on() || flags.args.push_to_hub)) {
    throw stoker::ArgumentError("--adapter and --push_to_hub are for training, so they need --train FILE");
  }
  check_at_least("--max_length", flags.max_length, 3);
  check_at_least("--svd_rank", flags.svd_rank, 0);
  if (flags.args.log_attention_maps && flags.args.output_dir.empty()) {
    throw stoker::ArgumentError("--log_attention_maps needs an --output_dir to draw in");
  }
  if (!flags.predict_file.empty()) {
    check_output_file("--predictions", flags.predictions, {flags.train, flags.eval, flags.predict_file});
  }
}

}  // namespace

std::optional<ClassifyFlags> read_classify_flags(int argc, char** argv) {
  ClassifyFlags flags;
  CommandLine command_line("Fine-tunes a BERT, RoBERTa or DistilBERT to classify texts, and labels new texts with it.");
  command_line.add("--train", flags.train, "Labelled texts to train on: CSV, TSV, JSON Lines or Parquet.");
  command_line.add("--eval", flags.eval, "Labelled texts to measure accuracy on.");
  command_line.add("--text_column", flags.text_column, "The column of texts.");
  command_line.add("--label_column", flags.label_column, "The column of labels.");
  flags.table.add_to(command_line, "The columns are then 1, 2 and so on, by default the text and its label.");
  command_line.add("--model", flags.model, "A name on the Hugging Face Hub, or a folder such as a run's output_dir.");
  command_line.add("--resize_token_embeddings", flags.resize_token_embeddings, kResizeHelp);
  command_line.add("--max_length", flags.max_length, "Longer texts are cut to this many tokens, or the model's most.");
  command_line.add("--svd_rank", flags.svd_rank, "First compresses the blocks' linear layers to this rank, unless 0.");
  command_line.add("--adapter", flags.adapter.kind,
                   "lora or bottleneck: trains only adapters and the head, by default at a rate of 2e-3.");
  command_line.add("--adapter_rank", flags.adapter.rank, "LoRA's rank, or the bottleneck's width.");
  command_line.add("--predict", flags.predict, "A text whose label and its probability are printed.");
  command_line.add("--predict_file", flags.predict_file, "A table of texts to label.");
  command_line.add("--predictions", flags.predictions, "The CSV file for the labels of --predict_file.");
  command_line.add("--for_spreadsheets", flags.for_spreadsheets,
                   "Puts an apostrophe before what a spreadsheet would take for a formula or a number.");
  const auto args = command_line.parse(argc, argv, [&] { return defaults_for(flags); });
  if (!args) {
    return std::nullopt;
  }
  flags.args = *args;
  if (!flags.table.has_header) {
    flags.text_column = command_line.was_given("--text_column") ? flags.text_column : "1";
    flags.label_column = command_line.was_given("--label_column") ? flags.label_column : "2";
  }
  check(flags);
  return flags;
}

}  // namespace app
