#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <stoker/core/training_arguments.h>

namespace stoker {

/// `defaults`, updated from a JSON file and validated.
TrainingArguments load_arguments(const std::filesystem::path& path, const TrainingArguments& defaults = {});
void save_arguments(const TrainingArguments& args, const std::filesystem::path& path);

struct FlagOptions {
  /// Flags that the program has already taken out, such as "--text", so that they can be suggested too.
  std::vector<std::string> program_flags{};
};

/// Reads `--name value`, `--name=value` and `--config FILE.json`, and validates the result. Flags win over the file.
TrainingArguments parse_flags(const std::vector<std::string>& flags, const TrainingArguments& defaults = {},
                              const FlagOptions& options = {});
/// The same for `main`'s arguments. `--help` throws an `ArgumentError` whose message is `flags_help`.
TrainingArguments parse_flags(int argc, const char* const* argv, const TrainingArguments& defaults = {});

/// The flags that turn the default arguments into `args`.
std::vector<std::string> to_flags(const TrainingArguments& args);

/// Every flag, with its type, default and meaning.
std::string flags_help(const TrainingArguments& defaults = {});

}  // namespace stoker
