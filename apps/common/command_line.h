#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <stoker/core/training_arguments.h>

// CLI11 stays behind this header, since it is slow to compile.
namespace CLI {
class App;
}  // namespace CLI

namespace app {

/// Parses a program's own flags, `--config`, and a flag for every training argument.
class CommandLine {
 public:
  explicit CommandLine(const std::string& description);
  CommandLine(const CommandLine&) = delete;
  CommandLine& operator=(const CommandLine&) = delete;
  ~CommandLine();

  /// `value` holds the default, and `parse` fills it. `T` may be `std::string`, `int64_t`, `bool` or `double`, or an
  /// optional of one of the last three.
  template <class T>
  void add(const std::string& flag, T& value, const std::string& help);
  /// The items of a list may have commas or spaces between them.
  void add(const std::string& flag, std::vector<std::string>& items, const std::string& help);

  /// Returns nothing if `--help` was printed.
  std::optional<stoker::TrainingArguments> parse(int argc, char** argv, const stoker::TrainingArguments& defaults);
  /// Allows defaults that depend on the program's own flags, which are filled before `defaults` is called.
  std::optional<stoker::TrainingArguments> parse(int argc, char** argv,
                                                 const std::function<stoker::TrainingArguments()>& defaults);
  /// Reads the training arguments again after `parse`, for defaults that depend on the data.
  stoker::TrainingArguments arguments(const stoker::TrainingArguments& defaults) const;
  bool was_given(const std::string& flag) const;
  /// Returns those of the program's own flags that were given, without `--help`.
  std::vector<std::string> given_flags() const;

 private:
  std::unique_ptr<CLI::App> app_;
  std::vector<std::string> switches_;
};

}  // namespace app
