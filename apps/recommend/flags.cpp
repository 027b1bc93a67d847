#include "recommend/flags.h"

#include <charconv>
#include <filesystem>
#include <memory>
#include <sstream>

#include <fmt/format.h>

#include <stoker/core/error.h>

#include "common/command_line.h"
#include "common/search.h"
#include "recommend/check_flags.h"
#include "recommend/defaults.h"
#include "recommend/stages.h"

namespace app {
namespace {

void add_data_flags(CommandLine& command_line, RecommendFlags& flags) {
  command_line.add("--interactions", flags.interactions,
                   "A log with a row for each user, item and time: CSV, TSV, JSON Lines or Parquet.");
  command_line.add("--user_column", flags.user_column,
                   "The column of users, or of sessions' ids. Columns that are not given are guessed by name.");
  command_line.add("--item_column", flags.item_column, "The column of items.");
  command_line.add("--time_column", flags.time_column, "The column of numbers or dates. none takes the file's order.");
  flags.table.add_to(command_line,
                     "The columns are then 1, 2 and so on, with the user and the item first and the time last.");
  command_line.add("--day_first", flags.day_first, "Whether 3/4/2021 is in April, where the dates do not show it.");
  command_line.add("--train", flags.train, "Sessions to train on: a Parquet file with list columns, or a folder.");
  command_line.add("--eval", flags.eval, "Sessions whose last items are to be predicted.");
  command_line.add("--schema", flags.schema, "Merlin's schema.json for the sessions. Otherwise it is inferred.");
  command_line.add("--features", flags.features, "The sessions' side features, between commas, or none. Default: all.");
  command_line.add("--incremental", flags.incremental,
                   "Trains on one window of time after another, and evaluates on the next. Each file or folder in "
                   "--train is a window.");
  command_line.add("--windows", flags.windows, "Cuts a log into this many windows of equally many rows. Default: 5.");
  command_line.add("--window_length", flags.window_length,
                   "Cuts a log into windows this long instead: 12h, 1d, 2w, or a number in the log's own unit.");
}

void add_model_flags(CommandLine& command_line, RecommendFlags& flags) {
  command_line.add("--model", flags.model, "A run's output_dir or a checkpoint, to evaluate and recommend with.");
  command_line.add("--do_train", flags.do_train, "Trains --model further. It is the default where --train is given.");
  command_line.add("--layers", flags.layers, "Transformer blocks. Default: 2.");
  command_line.add("--heads", flags.heads, "Attention heads in each block. Default: 2.");
  command_line.add("--width", flags.width, "The size of the hidden state. Default: 64.");
  command_line.add("--context", flags.context, "The items that the model sees at once. Default: from the data.");
  command_line.add("--dropout", flags.dropout, "On embeddings and residuals. Default: from the data.");
  command_line.add("--num_negatives", flags.num_negatives,
                   "Trains against this many random items, or with 0 against all. Default: from the data.");
  command_line.add("--early_stopping_patience", flags.early_stopping_patience,
                   "Stops after this many evaluations without a gain, unless 0. Default: from the data.");
}

void add_result_flags(CommandLine& command_line, RecommendFlags& flags) {
  command_line.add("--keep_seen", flags.keep_seen,
                   "Also ranks the items that a user has had, as for repeat purchases. Default: only for sessions.");
  command_line.add("--top_k", flags.top_k, "The items to recommend to each user. 0 writes no file.");
  command_line.add("--recommendations", flags.recommendations,
                   "The CSV file for them. Default: recommendations.csv in output_dir.");
  command_line.add("--for_spreadsheets", flags.for_spreadsheets,
                   "Puts an apostrophe before an id that a spreadsheet would take for a formula or rewrite.");
}

std::vector<int64_t> read_cutoffs(const std::string& list) {
  std::vector<int64_t> cutoffs = {10};
  for (const std::string& part : split_at_commas(list)) {
    int64_t& cutoff = cutoffs.emplace_back();
    const char* const end = std::to_address(part.end());
    if (std::from_chars(part.data(), end, cutoff).ptr != end || cutoff < 1) {
      throw stoker::ArgumentError(fmt::format("--cutoffs must be like 5,10,20, but is '{}'", list));
    }
  }
  return cutoffs;
}

using DefaultsFor = std::function<stoker::TrainingArguments(const RecommendFlags&)>;

std::optional<RecommendFlags> parse(int argc, char** argv, const DefaultsFor& defaults) {
  RecommendFlags flags;
  std::string cutoffs = "10,20";
  CommandLine command_line(
      "Trains a transformer to recommend each user's next item, compares it with popularity, and writes its best "
      "items. The batch size, the number of epochs and the intervals are by default picked from the data.");
  add_data_flags(command_line, flags);
  add_model_flags(command_line, flags);
  add_result_flags(command_line, flags);
  command_line.add("--cutoffs", cutoffs, "The k of recall, NDCG and MRR at k, beside 10.");
  std::optional<stoker::TrainingArguments> args;
  try {
    args = command_line.parse(argc, argv, [&] { return defaults(flags); });
  } catch (SearchRequested& search) {
    if (stoker::SearchOptions& options = search.options; flags.validates()) {  // The test data must not choose.
      options.greater_is_better =
          options.metric || options.greater_is_better ? options.greater_is_better : options.args.greater_is_better;
      options.metric =
          validation_key(options.metric.value_or(options.args.metric_for_best_model.value_or("ndcg_at_10")));
    }
    throw;
  }
  if (!args) {
    return std::nullopt;
  }
  flags.args = *args;
  flags.cutoffs = read_cutoffs(cutoffs);
  if (!command_line.was_given("--top_k")) {
    flags.top_k = args->predict_top_k.value_or(flags.top_k);
  }
  if (flags.recommendations.empty()) {
    flags.recommendations = (std::filesystem::path(args->output_dir) / "recommendations.csv").string();
  }
  return flags;
}

}  // namespace

std::optional<RecommendFlags> read_recommend_flags(int argc, char** argv) {
  std::optional<RecommendFlags> flags = parse(argc, argv, fixed_defaults);
  if (flags) {
    check_flags(*flags);
    flags->args_over = [argc, argv](const stoker::TrainingArguments& defaults) {
      return parse(argc, argv, [&](const RecommendFlags& /*flags*/) { return defaults; })
          .value_or(RecommendFlags())
          .args;
    };
  }
  return flags;
}

std::vector<std::string> split_at_commas(const std::string& list) {
  std::vector<std::string> parts;
  std::istringstream stream(list);
  for (std::string part; std::getline(stream >> std::ws, part, ',');) {
    parts.push_back(part.substr(0, part.find_last_not_of(' ') + 1));
  }
  return parts;
}

}  // namespace app
