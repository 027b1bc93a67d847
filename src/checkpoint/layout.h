#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

// The names in and around a checkpoint. docs/checkpoint-format.md describes them, and released ones never change.
namespace stoker::layout {

inline constexpr const char* kWeights = "model.safetensors";
inline constexpr const char* kTrainerState = "trainer_state.json";
inline constexpr const char* kSettings = "settings.json";
inline constexpr const char* kPartValues = "state.json";
inline constexpr const char* kPartTensors = "state.safetensors";
inline constexpr std::array kFiles = {kWeights, kTrainerState, kSettings, kPartValues, kPartTensors};

/// On hidden files and folders that are being written or deleted, and are of no use after a crash.
inline constexpr std::string_view kPartialSuffix = ".partial";
/// On a hidden whole checkpoint that is about to be replaced.
inline constexpr std::string_view kReplacedSuffix = ".replaced";

std::string checkpoint_name(int64_t total_steps);
/// `.<name><suffix>`, beside `path`.
std::filesystem::path hidden_beside(const std::filesystem::path& path, std::string_view suffix);
/// Every `checkpoint-N` in `folder`, whole or not, by N.
std::map<int64_t, std::filesystem::path> list_checkpoints(const std::filesystem::path& folder);

}  // namespace stoker::layout
