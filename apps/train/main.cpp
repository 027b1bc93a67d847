// stoker-train: trains, evaluates and runs a model that was exported from PyTorch.

#include <algorithm>
#include <filesystem>

#include <fmt/format.h>

#include <stoker/stoker.h>

#include "common/checks.h"
#include "common/program.h"
#include "common/words.h"
#include "train/fields.h"
#include "train/flags.h"
#include "train/metrics.h"
#include "train/tables.h"
#include "train/trial.h"

namespace {

using app::Split;
using app::TableLayout;
using app::TrainFlags;
using stoker::TensorDict;
using Names = std::vector<std::string>;

/// Returns no fields if `source` is empty.
TensorDict read_fields(const std::string& source, Split split, stoker::Model& model, const TrainFlags& flags,
                       TableLayout& layout) {
  if (source.empty()) {
    return {};
  }
  const app::WantedFields wanted{.inputs = stoker::exported_inputs(model),
                                 .label_name = flags.args.label_names.front(),
                                 .needs_labels = !flags.loss.empty()};
  TensorDict fields = app::holds_arrays(source)
                          ? app::read_array_fields(source, split, wanted, app::logger_for(flags.args))
                          : app::read_table_fields(source, split, wanted, flags, layout);
  const auto has_other_rows = [&](const auto& field) {
    return field.second.dim() == 0 || field.second.size(0) != stoker::num_rows(fields);
  };
  if (stoker::num_rows(fields) == 0 || std::ranges::any_of(fields, has_other_rows)) {
    throw stoker::DataError(fmt::format("each array of '{}' must have one row for each sample, but they are {}", source,
                                        stoker::describe(fields)));
  }
  // Classes are often saved as floating-point numbers.
  if (const at::Tensor labels = fields.find(wanted.label_name); labels.defined() && labels.is_floating_point()) {
    if (const auto classes = flags.classes(); classes && !classes->threshold && labels.equal(labels.round())) {
      fields.set(wanted.label_name, labels.to(at::kLong));
    }
  }
  app::try_first_rows(model, fields, source, split, flags, layout);
  return fields;
}

/// Takes at most about a thousand rows, since a mapped file may be far larger than memory.
int64_t sample_checksum(const TensorDict& fields) {
  int64_t sum = app::add_to_checksum(0, stoker::describe(fields));
  for (const auto& [name, array] : fields) {
    for (int64_t index = 0; index < array.size(0); index += 1 + (array.size(0) / 1000)) {
      const at::Tensor row = array[index].contiguous();
      sum = app::add_to_checksum(sum, {static_cast<const char*>(row.const_data_ptr()), row.nbytes()});
    }
  }
  return sum;
}

void print_results(const stoker::Trainer& trainer, const stoker::Metrics& metrics, const TrainFlags& flags) {
  Names names = flags.metrics;
  names.insert(names.begin(), "loss");
  for (const std::string& name : names) {
    if (const std::string key = "eval_" + name; metrics.contains(key)) {
      app::say(trainer, fmt::format("{} {:.6g}", key, metrics.at(key)));
    }
  }
}

void save_for_python(stoker::Trainer& trainer, const TrainFlags& flags, const TableLayout& layout) {
  const std::filesystem::path folder = flags.args.output_dir;
  if (folder.empty() || !trainer.state().is_world_process_zero) {
    return;
  }
  if (flags.adapter.is_on()) {
    stoker::save_adapters(stoker::unwrap_model(trainer.model()), folder / "adapters");
    stoker::merge_lora(stoker::unwrap_model(trainer.model()));
    trainer.save_model();
  }
  app::remove_leftovers(trainer, {TableLayout::kFileName});
  if (!app::holds_arrays(flags.train)) {
    layout.save(folder);
  }
  stoker::save_weights(trainer.model(), folder / app::kTrainedModel);
  app::say(trainer, "saved " + (folder / app::kTrainedModel).string());
}

void write_predictions(const stoker::PredictionOutput& output, const TrainFlags& flags, const TableLayout& layout) {
  if (!output.predictions.defined()) {
    throw stoker::ModelError("the model returns only a loss, so there are no predictions to write");
  }
  if (const std::string extension = app::extension_of(flags.predictions); extension == ".csv") {
    app::write_prediction_table(flags.predictions, output.predictions, layout.class_names);
  } else if (extension == ".npy") {
    stoker::save_npy(output.predictions, flags.predictions);
  } else {
    TensorDict all = output.extras;
    all.set("predictions", output.predictions);
    stoker::save_safetensors(all, flags.predictions);
  }
  fmt::print("saved {}\n", stoker::printable(flags.predictions));
}

void run(const TrainFlags& flags) {
  const std::shared_ptr<stoker::Model> exported = stoker::from_exported(flags.model);
  stoker::TrainerConfig config{
      .model = flags.loss.empty()
                   ? exported
                   : stoker::supervised(exported, flags.loss, {.label_name = flags.args.label_names.front()}),
      .args = flags.args};
  for (const std::string& name : flags.metrics) {
    config.metrics.push_back(app::make_metric(name, flags));
  }
  TableLayout layout = TableLayout::initial(flags);
  const TensorDict train = read_fields(flags.train, Split::Train, *exported, flags, layout);
  const TensorDict eval = read_fields(flags.eval, Split::Eval, *exported, flags, layout);
  const TensorDict unlabelled = read_fields(flags.predict_file, Split::Predict, *exported, flags, layout);
  if (!train.empty()) {
    config.train_dataset = stoker::tensor_dataset(train);
    config.resume_settings = {{"loss", flags.loss},
                              {"adapter", flags.adapter.kind},
                              {"adapter_rank", flags.adapter.rank},
                              {"train_checksum", sample_checksum(train)},
                              {"model_checksum", app::weights_checksum(*config.model, {})}};
  }
  if (!eval.empty()) {
    config.eval_dataset = stoker::tensor_dataset(eval);
  }
  stoker::set_seed(flags.args.seed);
  flags.adapter.add_to(stoker::unwrap_model(*config.model), flags.args.seed, flags.modules_to_save);
  stoker::Trainer trainer(std::move(config));

  if (!train.empty()) {
    const std::optional<stoker::Metrics> metrics = app::train_and_evaluate(trainer, !eval.empty());
    if (!metrics) {
      return;
    }
    print_results(trainer, *metrics, flags);
    save_for_python(trainer, flags, layout);
  } else if (!eval.empty()) {
    const stoker::Metrics metrics = trainer.evaluate();
    trainer.save_metrics(metrics);
    print_results(trainer, metrics, flags);
  }
  if (!unlabelled.empty()) {
    const stoker::PredictionOutput output = trainer.predict(stoker::tensor_dataset(unlabelled));
    if (trainer.state().is_world_process_zero) {
      write_predictions(output, flags, layout);
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  return app::guarded([&] {
    if (const std::optional<TrainFlags> flags = app::read_train_flags(argc, argv)) {
      run(*flags);
    }
  });
}
