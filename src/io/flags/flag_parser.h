#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include <stoker/io/arguments.h>

namespace stoker {

/// Reads a command line, with its `--config` files. The program's own flags are set at once, so that the defaults of
/// the training arguments may depend on them.
class FlagParser {
 public:
  /// `consumed` lists flags that the program has taken out of `words`, so that errors can suggest them too.
  FlagParser(const std::vector<std::string>& words, std::vector<ProgramFlag> own_flags,
             std::vector<std::string> consumed = {});

  /// Returns whether the words ask for help. The program's own flags are then set as far as they can be read.
  bool wants_help() const { return wants_help_; }
  /// Returns the names of the program's own flags that were given.
  const std::set<std::string>& given() const { return given_; }
  void read_config(const std::filesystem::path& path);
  /// Sets one of the program's own flags or a training argument, over whatever was given.
  void set(const std::string& name, const nlohmann::json& value);
  /// Returns the kind of value that a flag takes, as the help names it. Throws if there is no such flag.
  std::string type_of(const std::string& name) const;

  /// Returns `defaults` with what was given, validated.
  TrainingArguments arguments(TrainingArguments defaults) const;
  /// Lists the program's own flags, with the defaults that they had before parsing.
  const std::string& own_help() const { return own_help_; }

 private:
  struct ConfigFile {
    std::filesystem::path path;
    JsonObject arguments;
  };

  void read(const std::vector<std::string>& words);
  void set_recorded(const nlohmann::json& recorded);
  const ProgramFlag* find_own(std::string_view name) const;
  bool is_flag(const std::string& word) const;
  bool is_value(const std::string& word, bool is_own_text) const;
  void set_all(const std::map<std::string, nlohmann::json>& values);
  [[noreturn]] void refuse(const std::string& flag) const;

  std::vector<ProgramFlag> own_flags_;
  std::vector<std::string> consumed_;
  std::string own_help_;
  bool wants_help_;
  std::set<std::string> given_;
  std::vector<ConfigFile> files_;
  JsonObject from_flags_;
};

/// Drops a flag's leading dashes, and turns any others into underscores.
std::string name_of_flag(std::string_view flag);
/// Returns one flag's lines of `--help`, which fit 80 columns.
std::string help_entry(const std::string& name, const std::string& type, const nlohmann::json& default_value,
                       const std::string& help);

}  // namespace stoker
