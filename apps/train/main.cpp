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
#include "train/tables.h"

namespace {

using app::Split;
using app::TableLayout;
using app::TrainFlags;
using stoker::TensorDict;
using Names = std::vector<std::string>;

constexpr const char* kLayoutFile = "table.json";

/// A model that is not trained again reads a table as the run that trained it did.
TableLayout initial_layout(const TrainFlags& flags) {
  TableLayout layout;
  const std::filesystem::path file = std::filesystem::path(flags.model).parent_path() / kLayoutFile;
  if (std::error_code absent; flags.train.empty() && std::filesystem::exists(file, absent)) {
    const stoker::JsonObject saved = stoker::JsonObject::parse(stoker::read_text_file(file));
    layout = {.input_columns = saved.get<Names>("input_columns"), .class_names = saved.get<Names>("class_names")};
  }
  layout.input_columns = flags.input_columns.empty() ? layout.input_columns : flags.input_columns;
  return layout;
}

stoker::JsonObject to_json(const TableLayout& layout) {
  return {{"input_columns", layout.input_columns}, {"class_names", layout.class_names}};
}

/// Returns no fields if `source` is empty.
TensorDict read_fields(const std::string& source, Split split, const app::WantedFields& wanted, const TrainFlags& flags,
                       TableLayout& layout) {
  if (source.empty()) {
    return {};
  }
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

std::shared_ptr<stoker::Metric> make_metric(const std::string& name, const std::string& loss) {
  stoker::ClassOptions classes;
  if (!loss.empty()) {
    const stoker::Spec spec(loss);
    classes.class_dim = spec.options.contains("class_dim") ? spec.options.get<int64_t>("class_dim") : -1;
    classes.ignore_index =
        spec.options.contains("ignore_index") ? spec.options.get<int64_t>("ignore_index") : stoker::kIgnoreIndex;
    if (spec.name.starts_with("binary_cross_entropy")) {
      classes.threshold = spec.name.ends_with("logits") ? 0.0 : 0.5;
    }
  }
  if (name == "accuracy") {
    return stoker::accuracy(classes);
  }
  if (name == "f1") {
    return stoker::f1({.classes = classes});
  }
  if (name != "mse" && name != "perplexity") {
    throw stoker::ArgumentError(fmt::format("--metrics may have accuracy, f1, mse and perplexity, but has '{}'", name));
  }
  return name == "mse" ? stoker::mse() : stoker::perplexity();
}

void check_own_loss(stoker::Model& model, const TensorDict& fields, int64_t batch_size) {
  stoker::Batch batch;
  for (const auto& [name, array] : fields) {
    batch.set(name, array.slice(0, 0, batch_size).clone());
  }
  const torch::NoGradGuard no_grad;
  model.set_training(false);
  const stoker::ModelOutput output = model.forward(batch);
  model.set_training(true);
  if (!output.has_loss()) {
    throw stoker::ArgumentError(fmt::format(
        "give --loss, such as mse or cross_entropy, since the model returns only {}", stoker::describe(output)));
  }
}

void print_results(const stoker::Trainer& trainer, const stoker::Metrics& metrics, const TrainFlags& flags) {
  Names names = flags.metrics;
  names.insert(names.begin(), "loss");
  for (const std::string& name : names) {
    if (const std::string key = "eval_" + app::lower_case(name); metrics.contains(key)) {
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
  app::remove_leftovers(trainer, {kLayoutFile});
  if (!app::holds_arrays(flags.train)) {
    stoker::write_text_file(folder / kLayoutFile, to_json(layout).dump());
  }
  stoker::save_weights(trainer.model(), folder / "model.pt2");
  app::say(trainer, "saved " + (folder / "model.pt2").string());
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
  stoker::TrainerConfig config{.model = stoker::from_exported(flags.model), .args = flags.args};
  const app::WantedFields wanted{.inputs = stoker::exported_inputs(*config.model),
                                 .label_name = flags.args.label_names.front(),
                                 .needs_labels = !flags.loss.empty()};
  if (!flags.loss.empty()) {
    config.model = stoker::supervised(config.model, flags.loss, {.label_name = wanted.label_name});
  }
  for (const std::string& name : flags.metrics) {
    config.metrics.push_back(make_metric(app::lower_case(name), flags.loss));
  }
  TableLayout layout = initial_layout(flags);
  const TensorDict train = read_fields(flags.train, Split::Train, wanted, flags, layout);
  const TensorDict eval = read_fields(flags.eval, Split::Eval, wanted, flags, layout);
  const TensorDict unlabelled = read_fields(flags.predict_file, Split::Predict, wanted, flags, layout);
  if (!train.empty() && flags.loss.empty()) {
    check_own_loss(*config.model, train, flags.args.per_device_train_batch_size);
  }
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
