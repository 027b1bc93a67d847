// stoker-classify: fine-tunes a pretrained encoder to classify texts, and labels new texts with it.

#include <algorithm>
#include <filesystem>

#include <fmt/format.h>

#include <stoker/hub/push_callback.h>
#include <stoker/models/bert.h>
#include <stoker/nn/svd.h>
#include <stoker/stoker.h>
#include <stoker/tabular/table.h>
#include <stoker/tabular/write_csv.h>
#include <stoker/train/callbacks/adapters.h>
#include <stoker/train/callbacks/attention.h>

#include "classify/flags.h"
#include "classify/text_dataset.h"
#include "common/embedding_size.h"
#include "common/hub_on_demand.h"
#include "common/memory_checks.h"
#include "common/program.h"

namespace {

using app::ClassifyFlags;
using app::LabelledTexts;
using app::say;
using stoker::tabular::Table;
using Bert = stoker::models::BertForSequenceClassification;

std::optional<Table> read_if_given(const std::string& path, std::vector<std::string> columns,
                                   const ClassifyFlags& flags, const stoker::Logger& logger) {
  if (path.empty()) {
    return std::nullopt;
  }
  stoker::tabular::ReadOptions options =
      columns.size() == 1 ? flags.table.read_options_for_texts(path, logger) : flags.table.read_options(logger);
  options.columns = std::move(columns);
  return stoker::tabular::read_table(path, options);
}

/// Loads the model with a new head for `labels`, or else with the trained head that it was saved with.
Bert load_model(const ClassifyFlags& flags, const std::vector<std::string>& labels, const stoker::Logger& logger) {
  using stoker::models::ProblemType;
  const bool is_for_training = !labels.empty();
  Bert bert = Bert::from_pretrained(
      flags.model, {.source = std::make_shared<app::HubOnDemand>(logger),
                    .labels = labels,
                    .config = is_for_training ? stoker::JsonObject{{"problem_type", "single_label_classification"}}
                                              : stoker::JsonObject(),
                    .logger = is_for_training ? logger : stoker::Logger(nullptr, stoker::LogLevel::Error)});
  const stoker::models::BertConfig& config = bert->config();
  if (!is_for_training && !bert->load_report().missing.empty()) {
    throw stoker::ArgumentError(fmt::format(
        "'{}' is not a trained classifier; give --train FILE, or the output_dir of a run as --model", flags.model));
  }
  if (config.labels.size() < 2 ||
      config.problem_type.value_or(ProblemType::SingleLabelClassification) != ProblemType::SingleLabelClassification) {
    throw stoker::ArgumentError(fmt::format("'{}' gives scores, not one label for each text", flags.model));
  }
  if (flags.resize_token_embeddings) {
    app::give_every_token_a_row(*bert);
  }
  return bert;
}

void compress_and_adapt(const Bert& bert, const ClassifyFlags& flags, const stoker::Logger& logger) {
  if (flags.svd_rank > 0) {
    logger.info(stoker::compress_svd(*bert.ptr(), {.rank = flags.svd_rank}).to_text());
  }
  std::vector<std::string> trained_whole = {"classifier"};
  if (bert->config().model_type == "distilbert") {
    trained_whole.emplace_back("pre_classifier");
  } else if (std::ranges::count(bert->load_report().missing, "bert.pooler.dense.weight") > 0) {
    trained_whole.emplace_back("pooler");
  }
  flags.adapter.add_to(*bert.ptr(), flags.args.seed, trained_whole);
}

bool is_compressed(const Bert& bert) {
  return stoker::svd_rank(*bert.ptr()).has_value();
}

/// Adapters of a compressed base model would not fit --model, so they are saved in the compact folder instead.
bool saves_adapters(const Bert& bert, const ClassifyFlags& flags) {
  return flags.adapter.is_on() && !flags.args.output_dir.empty() && !is_compressed(bert);
}

std::vector<std::shared_ptr<stoker::Callback>> callbacks_for(const Bert& bert, const ClassifyFlags& flags) {
  std::vector<std::shared_ptr<stoker::Callback>> callbacks = {std::make_shared<stoker::hub::PushCallback>()};
  if (flags.args.log_attention_maps) {
    callbacks.push_back(std::make_shared<stoker::AttentionCallback>(stoker::AttentionCallbackOptions{
        .token_text = [tokenizer = bert->tokenizer()](int64_t id) { return tokenizer.id_to_token(id); },
        .model_name = flags.model,
        .task_name = flags.label_column}));
  }
  if (saves_adapters(bert, flags)) {
    callbacks.push_back(std::make_shared<stoker::SaveAdaptersCallback>(
        stoker::SaveAdaptersOptions{.base_model_name_or_path = flags.model, .task_type = "SEQ_CLS"}));
  }
  return callbacks;
}

/// Returns false if the run was interrupted.
bool fine_tune(stoker::Trainer& trainer, const Bert& bert, const ClassifyFlags& flags) {
  const stoker::Metrics counts = app::count_parameters(*bert.ptr());
  trainer.logger().info(fmt::format("training {:.0f} of {:.0f} parameters, for {} labels",
                                    counts.at("trainable_parameters"), counts.at("parameters"),
                                    bert->config().labels.size()));
  const std::optional<stoker::Metrics> metrics = app::train_and_evaluate(trainer, !flags.eval.empty());
  if (!metrics) {
    return false;
  }
  if (!flags.eval.empty()) {
    say(trainer, fmt::format("eval_accuracy {:.4f}", metrics->at("eval_accuracy")));
  }
  trainer.save_metrics(counts);
  for (const auto& [name, is_of_this_run] : {std::pair("compact", is_compressed(bert)),
                                             {"adapters", saves_adapters(bert, flags)},
                                             {"attention", flags.args.log_attention_maps}}) {
    if (!is_of_this_run && flags.args.overwrite_output_dir) {
      app::remove_leftovers(trainer, {name});
    }
  }
  if (const std::filesystem::path folder = flags.args.output_dir;
      !folder.empty() && trainer.state().is_world_process_zero) {
    if (is_compressed(bert)) {
      bert->save_pretrained(folder / "compact", {.compact = true});  // The Trainer's copy is dense, for Python.
    }
    fmt::print("saved {}\n", stoker::printable(folder.string()));
  }
  return true;
}

/// Holds each text's most likely label, as int64, and its probability.
struct Guesses {
  at::Tensor ids;
  at::Tensor probabilities;
};

/// Predicts a chunk of the texts at a time, since the logits of many labels take more memory than the texts do.
Guesses label(stoker::Trainer& trainer, const std::shared_ptr<app::TextDataset>& texts) {
  const int64_t batch = std::min(trainer.args().per_device_eval_batch_size, texts->size());
  const int64_t stretch = batch * std::max<int64_t>(32'768 / batch, 1);
  std::vector<at::Tensor> ids;
  std::vector<at::Tensor> probabilities;
  for (int64_t first = 0; first < texts->size(); first += stretch) {
    const auto part = stoker::make_dataset(
        std::min(stretch, texts->size() - first),
        [texts, first](int64_t index, stoker::Rng& rng) { return texts->get(first + index, rng); });
    std::tie(probabilities.emplace_back(), ids.emplace_back()) =
        trainer.predict(part).predictions.to(at::kFloat).softmax(1).max(1);
  }
  return {.ids = at::cat(ids), .probabilities = at::cat(probabilities)};
}

void write_predictions(const Table& table, const app::Texts& texts, const Guesses& guesses, const Bert& bert,
                       const ClassifyFlags& flags) {
  const auto ids = guesses.ids.accessor<int64_t, 1>();
  const auto* probabilities = guesses.probabilities.const_data_ptr<float>();
  const auto columns = [&](int64_t begin, int64_t end) -> std::vector<stoker::tabular::CsvColumn> {
    std::vector<int64_t> rows;
    std::vector<std::string> labels;
    for (int64_t row = begin; row < end; ++row) {
      rows.push_back(table.row_in_file(row));
      labels.push_back(bert->config().labels.at(static_cast<size_t>(ids[row])));
    }
    return {{"row", rows},
            {"text", texts.slice(begin, end)},
            {"label", labels},
            {"probability", std::vector(probabilities + begin, probabilities + end)}};
  };
  stoker::tabular::write_csv_in_batches(flags.predictions, texts.size(), columns,
                                        {.for_spreadsheets = flags.for_spreadsheets});
  fmt::print("saved {}\n", stoker::printable(flags.predictions));
}

void run(const ClassifyFlags& flags) {
  // The tables come first, so that a mistake in one is found before a download.
  const stoker::Logger logger = app::logger_for(flags.args);
  const std::optional<Table> train = read_if_given(flags.train, {flags.text_column, flags.label_column}, flags, logger);
  const std::optional<Table> eval = read_if_given(flags.eval, {flags.text_column, flags.label_column}, flags, logger);
  const std::optional<Table> unlabelled = read_if_given(flags.predict_file, {flags.text_column}, flags, logger);
  const std::vector<std::string> labels =
      train ? train->distinct_labels(flags.label_column) : std::vector<std::string>();
  if (labels.size() == 1) {
    throw stoker::DataError(
        fmt::format("every row of '{}' has the label '{}', so there is nothing to learn", flags.train, labels[0]));
  }
  if (train && eval) {
    eval->label_ids(flags.label_column, labels);
  }

  stoker::set_seed(flags.args.seed);
  const Bert bert = load_model(flags, labels, logger);
  const int64_t max_length = std::min(flags.max_length, bert->config().context_length());
  const auto tokenize = [&](const LabelledTexts& texts) {
    return std::make_shared<app::TextDataset>(texts, bert->tokenizer(), max_length, logger);
  };
  const auto with_labels = [&](const Table& table, const std::string& path) {
    return LabelledTexts{path, table.text_column(flags.text_column),
                         table.label_ids(flags.label_column, bert->config().labels)};
  };
  stoker::TrainerConfig config{.model = stoker::from_module(bert),
                               .args = flags.args,
                               .data_collator = stoker::pad_collator(bert->tokenizer().pad_options()),
                               .metrics = {stoker::accuracy()}};
  if (train) {
    const auto texts = tokenize(with_labels(*train, flags.train));
    app::check_batch_fits({.layers = bert->config().num_hidden_layers,
                           .width = bert->config().hidden_size,
                           .samples = texts->size(),
                           .tokens_per_sample = texts->mean_length()},
                          flags.args, "--per_device_train_batch_size or --max_length");
    config.train_dataset = texts;
    config.resume_settings = {{"max_length", max_length},
                              {"svd_rank", flags.svd_rank},
                              {"adapter", flags.adapter.kind},
                              {"adapter_rank", flags.adapter.rank},
                              {"train_checksum", texts->checksum()},
                              {"model_checksum", app::weights_checksum(*config.model, bert->load_report().missing)}};
  }
  if (eval) {
    config.eval_dataset = tokenize(with_labels(*eval, flags.eval));
  }
  compress_and_adapt(bert, flags, logger);
  config.callbacks = callbacks_for(bert, flags);
  stoker::Trainer trainer(std::move(config));

  if (train && !fine_tune(trainer, bert, flags)) {
    return;
  }
  if (eval && !train) {
    const stoker::Metrics metrics = trainer.evaluate();
    trainer.save_metrics(metrics);
    say(trainer, fmt::format("eval_accuracy {:.4f}", metrics.at("eval_accuracy")));
  }
  if (!flags.predict.empty()) {
    const Guesses guess = label(trainer, tokenize({"--predict", app::Texts(flags.predict)}));
    say(trainer, fmt::format("{}\t{:.4f}", bert->config().labels.at(static_cast<size_t>(guess.ids.item<int64_t>())),
                             guess.probabilities.item<float>()));
  }
  if (unlabelled) {
    const app::Texts texts = unlabelled->text_column(flags.text_column);
    const Guesses guesses = label(trainer, tokenize({flags.predict_file, texts}));
    if (trainer.state().is_world_process_zero) {
      write_predictions(*unlabelled, texts, guesses, bert, flags);
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  return app::guarded([&] {
    if (const std::optional<ClassifyFlags> flags = app::read_classify_flags(argc, argv)) {
      run(*flags);
    }
  });
}
