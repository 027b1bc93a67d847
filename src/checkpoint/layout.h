#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

// These are the names in and around a checkpoint. docs/checkpoint-format.md describes them, and released ones never
// change.
namespace stoker::layout {

inline constexpr const char* kWeights = "model.safetensors";
inline constexpr const char* kTrainerState = "trainer_state.json";
inline constexpr const char* kSettings = "settings.json";
inline constexpr const char* kPartValues = "state.json";
inline constexpr const char* kPartTensors = "state.safetensors";

// In format 2 these three replace `kWeights`, so that checkpoints can share the file of frozen weights.
inline constexpr const char* kWeightIndex = "model.safetensors.index.json";
inline constexpr const char* kTrainedWeights = "model-trained.safetensors";
inline constexpr const char* kFrozenWeights = "model-frozen.safetensors";

/// This file marks the folder of a search, whose subfolders are the runs.
inline constexpr const char* kStudy = "study.json";

/// Returns the files that every checkpoint of this format has.
std::vector<const char*> required_files(int64_t format_version);

std::string checkpoint_name(int64_t total_steps);
/// Returns whether `checkpoint` is one of those in `folder`, by whatever path it is reached.
bool is_checkpoint_of(const std::filesystem::path& folder, const std::filesystem::path& checkpoint);
/// Returns every `checkpoint-N` in `folder`, complete or not, by N.
std::map<int64_t, std::filesystem::path> list_checkpoints(const std::filesystem::path& folder);

}  // namespace stoker::layout
