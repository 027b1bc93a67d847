#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/io/arguments.h>
#include <stoker/io/text_file.h>

#include "core/arguments/argument_table.h"
#include "core/json/json_values.h"
#include "io/flags/flag_parser.h"

namespace stoker {

TrainingArguments load_arguments(const std::filesystem::path& path, const TrainingArguments& defaults) {
  FlagParser parser({}, {});
  parser.read_config(path);
  return parser.arguments(defaults);
}

void save_arguments(const TrainingArguments& args, const std::filesystem::path& path) {
  write_text_file(path, dump_json(args.to_json().json(), 2) + "\n");
}

TrainingArguments parse_flags(const std::vector<std::string>& flags, const TrainingArguments& defaults,
                              const FlagOptions& options) {
  const FlagParser parser(flags, {}, options.program_flags);
  if (parser.wants_help()) {
    throw HelpRequested(flags_help(defaults));
  }
  return parser.arguments(defaults);
}

TrainingArguments parse_flags(int argc, const char* const* argv, const TrainingArguments& defaults) {
  return parse_flags(argc, argv, defaults, {});
}

TrainingArguments parse_flags(int argc, const char* const* argv, const TrainingArguments& defaults,
                              const std::vector<ProgramFlag>& own_flags) {
  const FlagParser parser({argv + std::min(argc, 1), argv + argc}, own_flags);
  if (parser.wants_help()) {
    throw HelpRequested("Flags:\n" + parser.own_help() + flags_help(defaults));
  }
  return parser.arguments(defaults);
}

std::vector<std::string> to_flags(const TrainingArguments& args) {
  const TrainingArguments defaults;
  std::vector<std::string> flags;
  for (const ArgumentField& field : argument_table()) {
    if (const nlohmann::json value = field.get(args); value != field.get(defaults)) {
      flags.push_back(fmt::format("--{}={}", field.name, as_plain_text(value)));
    }
  }
  return flags;
}

std::string flags_help(const TrainingArguments& defaults) {
  std::string help = "  --config FILE\n      Reads these settings from a JSON file. Flags win over it.\n";
  for (std::string group; const ArgumentField& field : argument_table()) {
    if (std::exchange(group, field.group) != field.group) {
      help += fmt::format("\n{}:\n", group);
    }
    help += help_entry(field.name, field.type, field.get(defaults), field.help);
  }
  return help;
}

}  // namespace stoker
