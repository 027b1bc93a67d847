#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <stoker/io/arguments.h>

namespace stoker {
class FlagParser;
}  // namespace stoker

namespace app {

/// Parses a program's own flags, `--config`, `--search`, and a flag for every training argument.
class CommandLine {
 public:
  explicit CommandLine(std::string description) : description_(std::move(description)) {}

  /// `value` holds the default, and `parse` fills it. The items of a list may have commas or spaces between them.
  template <class T>
  void add(const std::string& flag, T& value, const std::string& help) {
    flags_.emplace_back(flag, value, help);
  }

  /// Returns nothing if `--help` was printed. `defaults` may depend on the program's own flags, which are filled first.
  std::optional<stoker::TrainingArguments> parse(int argc, char** argv,
                                                 const std::function<stoker::TrainingArguments()>& defaults);
  /// Reads the training arguments again after `parse`, for defaults that depend on the data.
  stoker::TrainingArguments arguments(const stoker::TrainingArguments& defaults) const;
  bool was_given(const std::string& flag) const;
  /// Returns those of the program's own flags that were given.
  std::vector<std::string> given_flags() const;

 private:
  std::string description_;
  std::vector<stoker::ProgramFlag> flags_;
  std::string search_file_;
  std::shared_ptr<stoker::FlagParser> parser_;
};

}  // namespace app
