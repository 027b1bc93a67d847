#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "train/flags.h"

namespace app {

/// Holds what the first table decides for all later ones, and for later runs of the trained model.
struct TableLayout {
  static constexpr const char* kFileName = "table.json";

  std::vector<std::string> input_columns{};
  std::vector<std::string> label_columns{};
  /// If the labels are words, this gives each its index.
  std::vector<std::string> class_names{};

  /// Returns what the flags give, and for the rest what the run that wrote `--model` saved.
  static TableLayout initial(const TrainFlags& flags);
  void save(const std::filesystem::path& folder) const;
};

}  // namespace app
