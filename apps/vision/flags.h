#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <stoker/core/training_arguments.h>

#include "common/command_line.h"
#include "common/fine_tuning.h"
#include "common/table_flags.h"

namespace app {

struct VisionFlags {
  /// Returns false if `--help` was printed.
  bool read(CommandLine& command_line, int argc, char** argv);

  bool trains() const { return !data.empty(); }

  std::string data{};
  std::string eval{};
  double test_size = 0.2;
  bool skip_damaged = false;
  std::string image_column = "image";
  std::string label_column = "label";
  std::string image_root{};
  TableFlags table{};

  std::string model = "timm/resnet18.a1_in1k";
  std::optional<int64_t> image_size{};
  std::vector<std::string> image_mean{};
  std::vector<std::string> image_std{};
  AdapterFlags adapter{};

  double min_crop_area = 0.6;
  bool horizontal_flip = true;
  bool trivial_augment = false;
  bool mixup = false;
  bool balance_classes = false;

  std::string predict{};
  std::string predictions{};
  bool for_spreadsheets = true;

  bool reads_idx = false;
  stoker::TrainingArguments args{};
};

/// Returns the defaults that do not depend on the images or the model.
stoker::TrainingArguments photo_defaults(const VisionFlags& flags);

}  // namespace app
