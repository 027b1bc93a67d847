#include "vision/photo_recipe.h"

#include <algorithm>
#include <cmath>

#include <ATen/ops/zeros_like.h>
#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/runtime/device.h>
#include <stoker/runtime/distributed.h>
#include <stoker/runtime/random.h>

#include "common/hub_on_demand.h"
#include "common/program.h"

namespace app {
namespace {

using stoker::vision::ImageClassifier;
using stoker::vision::ImageList;

bool has_batch_norm(const ImageClassifier& model) {
  return std::ranges::any_of(model->named_buffers().keys(),
                             [](const auto& name) { return name.ends_with("running_mean"); });
}

/// Returns the median longer side of a few of the images.
int64_t typical_side(const ImageList& images) {
  std::vector<int64_t> sides;
  for (int64_t index = 0; index < images.size(); index += 1 + (images.size() / 16)) {
    const stoker::vision::Size size = images.image(index).size();
    sides.push_back(std::max(size.height, size.width));
  }
  std::ranges::sort(sides);
  return sides[sides.size() / 2];
}

/// Enlarging tiny images helps a pretrained CNN up to a point, beyond which it mostly costs time.
void fit_size_to_tiny_images(ImageClassifier& model, const ImageList& images) {
  constexpr int64_t kSizeForTinyImages = 128;
  if (has_batch_norm(model) && model->preprocessing().image_size.height > kSizeForTinyImages &&
      typical_side(images) <= kSizeForTinyImages / 2 && !model->has_fixed_image_size()) {
    model->set_image_size(kSizeForTinyImages);
  }
}

void read_channel_values(const char* flag, const std::vector<std::string>& given, std::vector<double>& values) {
  const size_t channels = values.size();
  if (!given.empty()) {
    values = stoker::JsonObject{{flag, given}}.get<std::vector<double>>(flag);
  }
  if (values.size() == 1) {
    values.resize(channels, double{values.front()});
  }
}

/// The statistics of a batch norm that has never trained are all 0 and 1.
bool has_trained_batch_norm(const ImageClassifier& model) {
  return std::ranges::any_of(model->named_buffers(), [](const auto& buffer) {
    return buffer.key().ends_with("running_mean") && !buffer->equal(at::zeros_like(*buffer));
  });
}

void suit_to_data(stoker::TrainingArguments& defaults, const stoker::TrainingArguments& given, int64_t num_images) {
  constexpr double kLeastImagesToSee = 3000;
  constexpr int64_t kFewImages = 2000;
  defaults.per_device_train_batch_size = num_images < kFewImages ? 16 : 32;
  if (given.max_steps < 0) {
    defaults.num_train_epochs = std::clamp(std::ceil(kLeastImagesToSee / static_cast<double>(num_images)), 3.0, 20.0);
  }
}

/// A head's name such as "4" would match layers within the network too, and then nothing gets a rate of its own.
stoker::JsonObject rate_for_head(const ImageClassifier& model, double rate) {
  const std::string head = model->head_name();
  const auto is_elsewhere = [&](const std::string& name) { return name.find("." + head + ".") != std::string::npos; };
  return std::ranges::any_of(model->named_parameters().keys(), is_elsewhere) ? stoker::JsonObject()
                                                                             : stoker::JsonObject{{head, rate}};
}

void suit_to_model(stoker::TrainingArguments& defaults, const VisionFlags& flags, const ImageClassifier& model,
                   int64_t num_images) {
  constexpr double kSmallestPretrainedTransformer = 1e6;
  const stoker::TrainingArguments& given = flags.args;
  if (!has_batch_norm(model)) {
    const bool is_large = count_parameters(*model).at("parameters") >= kSmallestPretrainedTransformer;
    defaults.learning_rate = is_large && !flags.adapter.is_on() ? 1e-4 : 1e-3;
    defaults.learning_rates = rate_for_head(model, 2e-3);
  } else if (has_trained_batch_norm(model)) {
    defaults.learning_rate = 3e-4;
    defaults.learning_rates = rate_for_head(model, 5e-3);
    // Small batches of a few classes give far worse statistics than those that the weights were trained with.
    if (given.freeze.empty() && given.freeze_except.empty()) {
      defaults.freeze = {"running_mean"};
    }
  } else {
    // A last batch of a few images would upset the statistics just before each evaluation.
    const int64_t ranks = given.ddp_enabled ? stoker::get_world_size() : 1;
    defaults.dataloader_drop_last = num_images >= 2 * ranks * given.per_device_train_batch_size;
  }
}

/// A flag or --config has set it if the default makes no difference.
bool gives_learning_rate(const CommandLine& command_line, stoker::TrainingArguments defaults) {
  const double first = command_line.arguments(defaults).learning_rate;
  defaults.learning_rate *= 2;
  return command_line.arguments(defaults).learning_rate == first;
}

}  // namespace

ImageClassifier load_photo_model(const VisionFlags& flags, const std::optional<ImageList>& train) {
  const stoker::Logger logger = logger_for(flags.args);
  stoker::set_seed(flags.args.seed);
  ImageClassifier model = ImageClassifier::from_pretrained(
      flags.model, {.source = std::make_shared<HubOnDemand>(logger),
                    .labels = train ? train->class_names() : std::vector<std::string>(),
                    .logger = logger});
  if (!train && !model->load_report().missing.empty()) {
    throw stoker::ArgumentError(fmt::format(
        "'{}' is not a trained classifier; give --data, or the output_dir of a run as --model", flags.model));
  }
  stoker::vision::Preprocessing preprocessing = model->preprocessing();
  preprocessing.image_size = flags.image_size ? *flags.image_size : preprocessing.image_size;
  read_channel_values("--image_mean", flags.image_mean, preprocessing.mean);
  read_channel_values("--image_std", flags.image_std, preprocessing.std);
  model->set_preprocessing(preprocessing);
  if (train && !flags.image_size) {
    fit_size_to_tiny_images(model, *train);
  }
  if (flags.adapter.is_on() && has_batch_norm(model)) {
    throw stoker::ArgumentError(
        fmt::format("--adapter is for transformers, but '{}' is convolutional; --freeze_except {} trains only its head",
                    flags.model, model->head_name()));
  }
  flags.adapter.add_to(*model, flags.args.seed, {model->head_name()});
  return model;
}

stoker::TrainingArguments photo_arguments(const VisionFlags& flags, const CommandLine& command_line,
                                          const ImageClassifier& model, int64_t num_images) {
  stoker::TrainingArguments defaults = photo_defaults(flags);
  // One worker decodes on all of LibTorch's threads. On a CPU, it would only take them from the training.
  defaults.dataloader_num_workers = stoker::select_device(flags.args.device).is_cpu() ? 0 : 2;
  if (flags.trains()) {
    suit_to_data(defaults, flags.args, num_images);
    suit_to_model(defaults, flags, model, num_images);
    if (gives_learning_rate(command_line, defaults)) {
      defaults.learning_rates = {};
    }
  }
  return command_line.arguments(defaults);
}

}  // namespace app
