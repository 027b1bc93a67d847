#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include <stoker/core/error.h>
#include <stoker/core/training_arguments.h>

namespace stoker {

/// Returns `defaults`, updated from a JSON file and validated.
TrainingArguments load_arguments(const std::filesystem::path& path, const TrainingArguments& defaults = {});
void save_arguments(const TrainingArguments& args, const std::filesystem::path& path);

/// `--help` throws this, since a library must not exit. Its message lists the flags.
class HelpRequested : public ArgumentError {
 public:
  using ArgumentError::ArgumentError;
};

/// Declares a flag of the program's own, as in `{"data", path, "Names the training file."}`. The variable holds the
/// default, and parsing sets it. If a training argument has the same name, this flag takes its place.
struct ProgramFlag {
  using Variable = std::variant<bool*, int*, int64_t*, double*, std::string*, std::vector<std::string>*,
                                std::optional<bool>*, std::optional<int64_t>*, std::optional<double>*>;

  template <class T>
  ProgramFlag(std::string name, T& variable, std::string help)
      : name(std::move(name)), variable(&variable), help(std::move(help)) {}

  std::string name;
  Variable variable;
  std::string help;
};

struct FlagOptions {
  /// Lists the flags that the program has already consumed, such as "--text", so that errors can suggest them too.
  std::vector<std::string> program_flags{};
};

/// Reads `--name value`, `--name=value` and `--config FILE.json`, and validates the result. Flags win over the file.
TrainingArguments parse_flags(const std::vector<std::string>& flags, const TrainingArguments& defaults = {},
                              const FlagOptions& options = {});
/// Does the same for `main`'s arguments. `--help` and `-h` throw a `HelpRequested`.
TrainingArguments parse_flags(int argc, const char* const* argv, const TrainingArguments& defaults = {});
/// Also reads the program's own flags, from the file too. Their values go into `program_arguments`, for the report and
/// the trackers.
TrainingArguments parse_flags(int argc, const char* const* argv, const TrainingArguments& defaults,
                              const std::vector<ProgramFlag>& own_flags);

/// Returns the flags that turn the default arguments into `args`.
std::vector<std::string> to_flags(const TrainingArguments& args);

/// Returns every flag by topic, with its type, default and meaning.
std::string flags_help(const TrainingArguments& defaults = {});

}  // namespace stoker
