#include "checkpoint/layout.h"

#include <algorithm>
#include <charconv>

#include <fmt/format.h>

#include "io/files/file.h"

namespace stoker::layout {

std::vector<const char*> required_files(int64_t format_version) {
  std::vector<const char*> files =
      format_version == 1 ? std::vector{kWeights} : std::vector{kWeightIndex, kTrainedWeights, kFrozenWeights};
  files.insert(files.end(), {kTrainerState, kSettings, kPartValues, kPartTensors});
  return files;
}

std::string checkpoint_name(int64_t total_steps) {
  return fmt::format("checkpoint-{}", total_steps);
}

std::map<int64_t, std::filesystem::path> list_checkpoints(const std::filesystem::path& folder) {
  std::map<int64_t, std::filesystem::path> found;
  for (const std::string& name : list_folder(folder)) {
    int64_t step = 0;
    std::from_chars(name.data() + (name.rfind('-') + 1), name.data() + name.size(), step);
    if (name == checkpoint_name(step)) {
      found[step] = folder / name;
    }
  }
  return found;
}

bool is_checkpoint_of(const std::filesystem::path& folder, const std::filesystem::path& checkpoint) {
  return std::ranges::any_of(list_checkpoints(folder),
                             [&](const auto& entry) { return is_same_file(entry.second, checkpoint); });
}

}  // namespace stoker::layout
