#include "vision/photos.h"

#include <algorithm>
#include <numeric>
#include <set>

#include <fmt/format.h>

#include <stoker/hub/push_callback.h>
#include <stoker/stoker.h>
#include <stoker/vision/vision.h>

#include "common/program.h"
#include "vision/photo_data.h"
#include "vision/photo_recipe.h"
#include "vision/photo_tables.h"

namespace app {
namespace {

namespace vision = stoker::vision;

/// Returns up to `count` samples from all over the data set, as the Trainer would batch them.
stoker::Batch sample_batch(const stoker::DataSource& data, int64_t count, const stoker::Collator& collator = {}) {
  const auto loader = stoker::make_loader(data.dataset(), {.batch_size = count, .shuffle = true, .collator = collator});
  return loader->open(0)().value_or(stoker::Batch());
}

/// Shows what the model trains on. It waits for the first step, since a run's start clears the trackers.
class PreviewCallback final : public stoker::Callback {
 public:
  explicit PreviewCallback(vision::ImageClassifier model) : model_(std::move(model)) {}

  void on_step_end(const stoker::CallbackContext& context) override {
    if (context.state.global_step == 1 && context.state.is_world_process_zero) {
      const stoker::TrainerConfig& config = context.trainer.config();
      context.trainer.log_images("augmented samples",
                                 vision::preview(model_, sample_batch(config.train_dataset, 16, config.data_collator)));
    }
  }

 private:
  vision::ImageClassifier model_;
};

void add_training(stoker::TrainerConfig& config, const vision::ImageClassifier& model, const vision::ImageList& train,
                  const VisionFlags& flags) {
  const vision::Preprocessing& preprocessing = model->preprocessing();
  const auto images =
      train.dataset(preprocessing.for_training({.min_crop_area = flags.min_crop_area,
                                                .horizontal_flip = flags.horizontal_flip,
                                                .trivial_augment = flags.trivial_augment,
                                                .erasing_probability = flags.trivial_augment ? 0.1 : 0}));
  config.train_dataset = flags.balance_classes
                             ? stoker::weighted_sampling(images, stoker::class_balanced_weights(train.labels()))
                             : images;
  if (flags.mixup) {
    config.data_collator = vision::mixup_collator(std::ssize(model->class_names()));
  }
  config.callbacks = {std::make_shared<PreviewCallback>(model), std::make_shared<stoker::hub::PushCallback>()};
  if (flags.adapter.is_on() && !config.args.output_dir.empty()) {
    config.callbacks.push_back(std::make_shared<stoker::SaveAdaptersCallback>(
        stoker::SaveAdaptersOptions{.base_model_name_or_path = flags.model}));
  }
  config.resume_settings = {{"image_size", preprocessing.image_size.height},
                            {"image_mean", preprocessing.mean},
                            {"image_std", preprocessing.std},
                            {"min_crop_area", flags.min_crop_area},
                            {"horizontal_flip", flags.horizontal_flip},
                            {"trivial_augment", flags.trivial_augment},
                            {"mixup", flags.mixup},
                            {"balance_classes", flags.balance_classes},
                            {"adapter", flags.adapter.kind},
                            {"adapter_rank", flags.adapter.rank},
                            {"train_checksum", photo_checksum(train)},
                            {"model_checksum", weights_checksum(*config.model, model->load_report().missing)}};
}

void add_evaluation(stoker::TrainerConfig& config, const vision::ImageClassifier& model,
                    const vision::ImageList& eval) {
  constexpr size_t kMostClassesForMatrix = 2000;
  config.eval_dataset = eval.dataset(model->preprocessing().for_evaluation());
  config.metrics = {stoker::accuracy(), stoker::f1()};
  if (model->class_names().size() <= kMostClassesForMatrix) {
    config.metrics.push_back(stoker::confusion_matrix(model->class_names()));
  }
}

/// Adds the images that need the final weights to the report.
void illustrate(stoker::Trainer& trainer, const vision::ImageClassifier& model, const vision::ImageList& eval) {
  const stoker::TrainingArguments& args = trainer.args();
  if (args.output_dir.empty() || args.prediction_loss_only || args.predict_top_k) {
    return;
  }
  const stoker::DataSource& data = trainer.config().eval_dataset;
  const at::Tensor logits = trainer.predict(data, {.metric_key_prefix = "eval"}).predictions;
  if (!trainer.state().is_world_process_zero) {
    return;
  }
  trainer.log_images("worst mistakes", vision::worst_mistakes(model, eval, logits));
  if (args.log_attention_maps && !stoker::attention_points(*model).empty()) {
    trainer.log_images("attention rollout", vision::attention_overlays(model, sample_batch(data, 8)));
  }
}

/// Predicts a part of the images at a time, since a million rows of logits may not fit in memory.
PhotoGuesses guess_labels(stoker::Trainer& trainer, const vision::ImageClassifier& model,
                          const vision::ImageList& images) {
  constexpr int64_t kImagesAtOnce = 32'768;
  const auto dataset = images.dataset(model->preprocessing().for_evaluation());
  PhotoGuesses guesses;
  for (int64_t first = 0; first < images.size(); first += kImagesAtOnce) {
    std::vector<int64_t> part(static_cast<size_t>(std::min(kImagesAtOnce, images.size() - first)));
    std::iota(part.begin(), part.end(), first);
    const stoker::PredictionOutput output = trainer.predict(stoker::subset(dataset, part));
    const auto [probabilities, ids] = output.predictions.to(at::kFloat).softmax(1).max(1);
    for (const int64_t index : part) {
      guesses.files.push_back(images.path(index).string());
      guesses.labels.push_back(model->class_names().at(static_cast<size_t>(ids[index - first].item<int64_t>())));
      guesses.probabilities.push_back(probabilities[index - first].item<float>());
    }
  }
  return guesses;
}

void report_guesses(const stoker::Trainer& trainer, const PhotoGuesses& guesses, const VisionFlags& flags) {
  if (flags.predictions.empty()) {
    for (size_t i = 0; i < guesses.files.size(); ++i) {
      say(trainer, fmt::format("{}\t{}\t{:.4f}", guesses.files[i], guesses.labels[i], guesses.probabilities[i]));
    }
  } else if (trainer.state().is_world_process_zero) {
    write_photo_guesses(guesses, flags);
    say(trainer, "saved " + flags.predictions);
  }
}

std::optional<vision::ImageList> find_photos_to_label(const VisionFlags& flags) {
  if (flags.predict.empty()) {
    return std::nullopt;
  }
  if (flags.args.prediction_loss_only || flags.args.predict_top_k) {
    throw stoker::ArgumentError(
        "--predict needs every logit, so it cannot go with --prediction_loss_only or --predict_top_k");
  }
  if (!flags.predictions.empty()) {
    require_table_support();
  }
  return vision::find_images(flags.predict, {.skip_damaged = flags.skip_damaged, .logger = logger_for(flags.args)});
}

void report_evaluation(stoker::Trainer& trainer, stoker::Metrics metrics, const VisionFlags& flags, size_t skipped) {
  if (flags.skip_damaged) {
    metrics["skipped_images"] = static_cast<double>(skipped);
  }
  trainer.save_metrics(metrics);
  const char* name = metrics.contains("eval_accuracy") ? "eval_accuracy" : "eval_loss";
  say(trainer, fmt::format("{} {:.4f}", name, metrics.at(name)));
}

}  // namespace

void run_on_photos(const VisionFlags& flags, const CommandLine& command_line) {
  // The images come first, so that a mistake in them is found before a download.
  const std::optional<vision::ImageList> unlabelled = find_photos_to_label(flags);
  std::optional<vision::ImageList> train;
  std::optional<vision::ImageList> eval;
  if (flags.trains()) {
    const vision::ImageSplit split = read_photo_splits(flags, command_line.was_given("--test_size"));
    train = split.train;
    eval = split.test;
  }
  const vision::ImageClassifier model = load_photo_model(flags, train);
  if (!train && !flags.eval.empty()) {
    eval = read_labelled_photos(flags.eval, model->class_names(), flags);
  }

  stoker::TrainerConfig config{.model = stoker::from_module(model),
                               .args = photo_arguments(flags, command_line, model, train ? train->size() : 0)};
  std::set<std::string> skipped;
  if (train) {
    add_training(config, model, *train, flags);
    skipped.insert(train->skipped().begin(), train->skipped().end());
  }
  if (eval) {
    add_evaluation(config, model, *eval);
    skipped.insert(eval->skipped().begin(), eval->skipped().end());
  }
  stoker::Trainer trainer(std::move(config));

  if (train && eval) {
    const vision::Size size = model->preprocessing().image_size;
    trainer.logger().info(fmt::format("training on {} images of {} classes at {} by {} pixels, and evaluating on {}",
                                      train->size(), model->class_names().size(), size.height, size.width,
                                      eval->size()));
  }
  if (eval) {
    const std::optional<stoker::Metrics> metrics = train ? train_and_evaluate(trainer) : trainer.evaluate();
    if (!metrics) {
      return;
    }
    illustrate(trainer, model, *eval);
    if (train && trainer.args().overwrite_output_dir && !flags.adapter.is_on()) {
      remove_leftovers(trainer, {"adapters"});
    }
    report_evaluation(trainer, *metrics, flags, skipped.size());
  }
  if (train && !trainer.args().output_dir.empty()) {
    say(trainer, fmt::format("saved {}", trainer.args().output_dir));
  }
  if (unlabelled) {
    report_guesses(trainer, guess_labels(trainer, model, *unlabelled), flags);
  }
}

}  // namespace app
