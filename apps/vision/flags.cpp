#include "vision/flags.h"

#include <algorithm>
#include <array>
#include <filesystem>

#include <fmt/format.h>

#include <stoker/core/error.h>

#include "common/checks.h"
#include "vision/idx_cnn.h"

namespace app {
namespace {

constexpr const char* kFashionMnist = "/usr/share/datasets/fashion-mnist";
constexpr std::array kFlagsForTraining = {"--test_size",     "--adapter",         "--adapter_rank",
                                          "--min_crop_area", "--horizontal_flip", "--trivial_augment",
                                          "--mixup",         "--balance_classes"};
constexpr std::array kFlagsForTables = {"--image_column", "--label_column", "--image_root", "--has_header",
                                        "--delimiter",    "--escape_char",  "--json_field"};

void add_flags(CommandLine& line, VisionFlags& flags) {
  line.add("--data", flags.data,
           "The images to train on: a folder with a folder for each class, or with train and val (or test) that have "
           "those; a table of files and labels; or a folder of IDX files, named as MNIST's are. With no other flag, it "
           "is Debian's Fashion-MNIST.");
  line.add("--eval", flags.eval, "Class folders or a table to measure accuracy on.");
  line.add("--test_size", flags.test_size,
           "Without other images to evaluate on, this fraction of each class is held out.");
  line.add("--skip_damaged", flags.skip_damaged, "Decodes every image first, and leaves out those that are damaged.");
  line.add("--image_column", flags.image_column, "A table's column of file names.");
  line.add("--label_column", flags.label_column, "A table's column of labels.");
  line.add("--image_root", flags.image_root,
           "The folder that a table's names start from. By default, it is the table's.");
  flags.table.add_to(line, "The columns are then 1, 2 and so on, by default the file and its label.");
  line.add("--model", flags.model,
           "A ResNet or ViT on the Hugging Face Hub, a folder such as a run's output_dir, or an exported .pt2 file.");
  line.add("--image_size", flags.image_size,
           "The side of the images that the model gets. By default it is the model's own, or less for tiny images.");
  line.add("--image_mean", flags.image_mean,
           "Each channel's mean, from 0 to 1. A .pt2 file has ImageNet's by default.");
  line.add("--image_std", flags.image_std, "Each channel's standard deviation.");
  line.add("--adapter", flags.adapter.kind, "lora or bottleneck: trains only adapters and the head of a transformer.");
  line.add("--adapter_rank", flags.adapter.rank, "LoRA's rank, or the bottleneck's width.");
  line.add("--min_crop_area", flags.min_crop_area, "Random crops cover at least this fraction of an image.");
  line.add("--horizontal_flip", flags.horizontal_flip,
           "Mirrors half of the training images. Turn it off where left and right matter.");
  line.add("--trivial_augment", flags.trivial_augment, "Adds TrivialAugment and random erasing, for longer runs.");
  line.add("--mixup", flags.mixup, "Adds Mixup and CutMix, for longer runs.");
  line.add("--balance_classes", flags.balance_classes, "Draws every class equally often.");
  line.add("--predict", flags.predict, "An image, or a folder of them, whose labels and probabilities are printed.");
  line.add("--predictions", flags.predictions, "A CSV file to write those to instead.");
  line.add("--for_spreadsheets", flags.for_spreadsheets,
           "Puts an apostrophe before what a spreadsheet would take for a formula or a number.");
}

/// With no other flag, an empty or missing folder counts too, so that the IDX reader says what it needs.
bool is_for_idx(const std::filesystem::path& data, bool has_other_flags) {
  bool is_empty = true;
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator(data, unreadable)) {
    if (entry.path().filename().u8string().find(u8"-ubyte") != std::u8string::npos) {
      return true;
    }
    is_empty = false;
  }
  return !has_other_flags && is_empty && !std::filesystem::is_regular_file(data, unreadable);
}

void check_photo_flags(const VisionFlags& flags, const CommandLine& line) {
  if (!flags.trains() && ((flags.eval.empty() && flags.predict.empty()) || !line.was_given("--model"))) {
    throw stoker::ArgumentError("give --data to fine-tune, or a trained --model with --eval or --predict");
  }
  for (const char* flag : kFlagsForTraining) {
    if (!flags.trains() && line.was_given(flag)) {
      throw stoker::ArgumentError(fmt::format("{} is for training, so it needs --data", flag));
    }
  }
  std::error_code absent;
  const bool has_table =
      std::filesystem::is_regular_file(flags.data, absent) || std::filesystem::is_regular_file(flags.eval, absent);
  for (const char* flag : kFlagsForTables) {
    if (!has_table && line.was_given(flag)) {
      throw stoker::ArgumentError(fmt::format("{} is for a table, but neither --data nor --eval is a file", flag));
    }
  }
  if (!flags.eval.empty() && line.was_given("--test_size")) {
    throw stoker::ArgumentError("--test_size and --eval both choose the images to evaluate on; give one of them");
  }
  flags.adapter.check(flags.model, flags.args);
  if (!flags.predictions.empty() && flags.predict.empty()) {
    throw stoker::ArgumentError("--predictions needs --predict, with the images to label");
  }
  if (!flags.predictions.empty()) {
    check_output_file("--predictions", flags.predictions, {flags.data, flags.eval, flags.predict});
  }
}

}  // namespace

stoker::TrainingArguments photo_defaults(const VisionFlags& flags) {
  if (!flags.trains()) {
    return {.output_dir = "", .per_device_eval_batch_size = 32};
  }
  return {.output_dir = "runs/vision",
          .per_device_train_batch_size = 32,
          .per_device_eval_batch_size = 32,
          .learning_rate = 1e-3,
          .lr_scheduler_type = "cosine",
          .warmup_ratio = 0.1,
          .weight_decay = 0.05,
          .logging_steps = 0.025,
          .eval_strategy = stoker::IntervalStrategy::Epoch,
          .save_strategy = stoker::IntervalStrategy::Epoch,
          .save_total_limit = 2,
          .stop_on_signal = true};
}

bool VisionFlags::read(CommandLine& command_line, int argc, char** argv) {
  add_flags(command_line, *this);
  const auto parsed = command_line.parse(argc, argv, [&] {
    if (command_line.given_flags().empty()) {
      data = kFashionMnist;
    }
    reads_idx = trains() && is_for_idx(data, command_line.given_flags().size() > 1);
    return reads_idx ? idx_defaults() : photo_defaults(*this);
  });
  if (!parsed) {
    return false;
  }
  args = *parsed;
  if (!table.has_header) {
    image_column = command_line.was_given("--image_column") ? image_column : "1";
    label_column = command_line.was_given("--label_column") ? label_column : "2";
  }
  if (!reads_idx) {
    check_photo_flags(*this, command_line);
  }
  for (const std::string& flag : command_line.given_flags()) {
    if (reads_idx && flag != "--data") {
      throw stoker::ArgumentError(
          fmt::format("{} is for class folders or a table of images, but '{}' has IDX files", flag, data));
    }
  }
  return true;
}

}  // namespace app
