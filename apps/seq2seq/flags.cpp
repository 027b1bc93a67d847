#include "seq2seq/flags.h"

#include <cmath>
#include <filesystem>

#include <fmt/format.h>

#include <stoker/core/error.h>

#include "common/checks.h"
#include "common/command_line.h"
#include "common/embedding_size.h"
#include "common/memory_checks.h"
#include "seq2seq/task.h"

namespace app {
namespace {

bool only_uses_a_model(const Seq2SeqFlags& flags) {
  return flags.train.empty() && !flags.model.empty() &&
         !(flags.eval.empty() && flags.predict.empty() && flags.predict_file.empty());
}

stoker::TrainingArguments default_arguments(const Seq2SeqFlags& flags, const Workload& workload) {
  if (only_uses_a_model(flags)) {
    return {.output_dir = "", .per_device_eval_batch_size = 32, .predict_with_generate = true};
  }
  stoker::TrainingArguments args = flags.model.empty() ? recipe_from_scratch(workload) : recipe_for_fine_tuning();
  args.output_dir = "runs/seq2seq";
  args.learning_rate = flags.adapter.is_on() ? 2e-3 : args.learning_rate;
  args.eval_strategy = flags.eval.empty() ? stoker::IntervalStrategy::No : args.save_strategy;
  args.eval_steps = flags.eval.empty() ? std::nullopt : args.eval_steps;
  args.save_total_limit = 2;
  args.stop_on_signal = true;
  args.predict_with_generate = true;
  args.log_generated_texts = 8;
  return args;
}

void check_model_flags(const Seq2SeqFlags& flags, const CommandLine& command_line) {
  for (const char* flag : {"--layers", "--heads", "--width", "--vocab_size"}) {
    if (!flags.model.empty() && command_line.was_given(flag)) {
      throw stoker::ArgumentError(fmt::format("{} is for a new model, and cannot change the one of --model", flag));
    }
  }
  check_at_least("--layers", flags.size.layers, 1);
  check_at_least("--heads", flags.size.heads, 1);
  check_at_least("--width", flags.size.width, 1);
  check_memory("one vector of the hidden state", static_cast<double>(flags.size.width) * sizeof(float), "--width");
  check_at_least("--vocab_size", flags.size.vocab_size, 0);
  if (flags.size.width % flags.size.heads != 0) {
    throw stoker::ArgumentError(fmt::format("--width must be a multiple of --heads, but they are {} and {}",
                                            flags.size.width, flags.size.heads));
  }
  if (const double dropout = flags.dropout.value_or(0); std::isnan(dropout) || dropout < 0 || dropout >= 1) {
    throw stoker::ArgumentError(fmt::format("--dropout must be at least 0 and below 1, but is {}", dropout));
  }
  flags.adapter.check(flags.model, flags.args);
  if (flags.adapter.is_on() && (flags.train.empty() || flags.model.empty())) {
    throw stoker::ArgumentError("--adapter is for fine-tuning, so it needs --train FILE and a --model");
  }
}

void check(const Seq2SeqFlags& flags, const CommandLine& command_line) {
  if (flags.train.empty() && !only_uses_a_model(flags)) {
    throw stoker::ArgumentError(
        "give --train FILE to train, or a --model with --eval FILE, --predict TEXT or --predict_file FILE");
  }
  check_model_flags(flags, command_line);
  check_at_least("--max_source_length", flags.max_source_length.value_or(2), 2);
  check_at_least("--max_target_length", flags.max_target_length.value_or(2), 2);
  if (!flags.table.has_header && !(flags.source_column.empty() && flags.target_column.empty())) {
    throw stoker::ArgumentError("with --has_header false the columns have no names; the sources must come first");
  }
  if (flags.args.prediction_loss_only && !(flags.predict.empty() && flags.predict_file.empty())) {
    throw stoker::ArgumentError("prediction_loss_only would leave no prediction to write; turn it off");
  }
  if (flags.train.empty() && flags.args.push_to_hub) {
    throw stoker::ArgumentError("--push_to_hub is for training, so it needs --train FILE");
  }
  if (flags.args.log_attention_maps && flags.args.output_dir.empty()) {
    throw stoker::ArgumentError("--log_attention_maps needs an --output_dir to draw in");
  }
  if (!flags.predict_file.empty() || !flags.eval.empty()) {
    check_output_file("--predictions", flags.predictions, {flags.train, flags.eval, flags.predict_file});
  }
}

template <class T>
std::optional<T> if_given(const CommandLine& command_line, const std::string& flag, const T& value) {
  return command_line.was_given(flag) ? std::optional(value) : std::nullopt;
}

}  // namespace

std::optional<Seq2SeqFlags> read_seq2seq_flags(int argc, char** argv, const Workload& workload) {
  Seq2SeqFlags flags;
  Task task;
  double dropout = 0.1;
  CommandLine command_line(
      "Fine-tunes a pretrained T5, or trains a small one, to turn one column's texts into another's.");
  command_line.add("--train", flags.train, "Sources and targets to train on: CSV, TSV, JSON Lines or Parquet.");
  command_line.add("--eval", flags.eval, "Sources and targets to measure BLEU and exact match on.");
  command_line.add("--source_column", flags.source_column, "Default: 'source', or the first of two columns.");
  command_line.add("--target_column", flags.target_column, "Default: 'target', or the second of two columns.");
  flags.table.add_to(command_line, "The sources then come first.");
  command_line.add("--model", flags.model,
                   "A T5: a name on the Hugging Face Hub, or a folder such as a run's output_dir. Without one, a new "
                   "model is trained, for a number of epochs and in batches that suit the size of --train.");
  command_line.add("--resize_token_embeddings", flags.resize_token_embeddings, kResizeHelp);
  command_line.add("--source_prefix", task.source_prefix, "Goes before each source, such as 'summarize: '.");
  command_line.add("--max_source_length", task.max_source_length, "Longer sources are cut to this many tokens.");
  command_line.add("--max_target_length", task.max_target_length, "Longer targets are cut to this many tokens.");
  command_line.add("--adapter", flags.adapter.kind,
                   "lora or bottleneck: trains only adapters, by default at a rate of 2e-3.");
  command_line.add("--adapter_rank", flags.adapter.rank, "LoRA's rank, or the bottleneck's width.");
  command_line.add("--layers", flags.size.layers, "A new model's blocks in the encoder, and again in the decoder.");
  command_line.add("--heads", flags.size.heads, "A new model's attention heads in each block.");
  command_line.add("--width", flags.size.width, "The size of a new model's hidden state.");
  command_line.add("--vocab_size", flags.size.vocab_size, "A new model's most tokens. 0 spells out every word.");
  command_line.add("--dropout", dropout, "By default 0 from 50,000 rows up, and --model keeps its own.");
  command_line.add("--predict", flags.predict, "A source whose prediction is printed.");
  command_line.add("--predict_file", flags.predict_file, "A table of sources to predict for.");
  command_line.add("--predictions", flags.predictions,
                   "The CSV file for the predictions for --predict_file, or else --eval. Default: predictions.csv in "
                   "the output_dir.");
  command_line.add("--for_spreadsheets", flags.for_spreadsheets,
                   "Puts an apostrophe before what a spreadsheet would take for a formula or a number.");
  const auto args = command_line.parse(argc, argv, [&] { return default_arguments(flags, workload); });
  if (!args) {
    return std::nullopt;
  }
  flags.args = *args;
  flags.source_prefix = if_given(command_line, "--source_prefix", task.source_prefix);
  flags.max_source_length = if_given(command_line, "--max_source_length", task.max_source_length);
  flags.max_target_length = if_given(command_line, "--max_target_length", task.max_target_length);
  flags.dropout = if_given(command_line, "--dropout", dropout);
  if (flags.predictions.empty()) {
    flags.predictions = (std::filesystem::path(args->output_dir) / "predictions.csv").string();
  }
  check(flags, command_line);
  return flags;
}

}  // namespace app
