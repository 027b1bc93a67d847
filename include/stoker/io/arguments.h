#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <stoker/core/error.h>
#include <stoker/core/training_arguments.h>

namespace stoker {

/// `defaults`, updated from a JSON file and validated.
TrainingArguments load_arguments(const std::filesystem::path& path, const TrainingArguments& defaults = {});
void save_arguments(const TrainingArguments& args, const std::filesystem::path& path);

/// Thrown for `--help`, since a library does not exit. Its message lists the flags.
class HelpRequested : public ArgumentError {
 public:
  using ArgumentError::ArgumentError;
};

struct FlagOptions {
  /// Flags that the program has already taken out, such as "--text", so that they can be suggested too.
  std::vector<std::string> program_flags{};
};

/// Reads `--name value`, `--name=value` and `--config FILE.json`, and validates the result. Flags win over the file.
TrainingArguments parse_flags(const std::vector<std::string>& flags, const TrainingArguments& defaults = {},
                              const FlagOptions& options = {});
/// The same for `main`'s arguments. `--help` throws a `HelpRequested`.
TrainingArguments parse_flags(int argc, const char* const* argv, const TrainingArguments& defaults = {});

/// The flags that turn the default arguments into `args`.
std::vector<std::string> to_flags(const TrainingArguments& args);

/// Every flag, with its type, default and meaning.
std::string flags_help(const TrainingArguments& defaults = {});

}  // namespace stoker
