#include <algorithm>

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/io/arguments.h>
#include <stoker/io/text_file.h>

#include "core/arguments/argument_table.h"
#include "core/arguments/ported_arguments.h"
#include "core/json/json_values.h"
#include "core/messages/suggest.h"
#include "core/messages/text.h"
#include "io/files/size_limits.h"
#include "runtime/platform/paths.h"

namespace stoker {
namespace {

void update_from_file(TrainingArguments& args, const std::filesystem::path& path) {
  const std::string text = read_text_file(path, kMaxSettingsBytes);
  try {
    args.update(JsonObject::parse(text));
  } catch (const ArgumentError& error) {
    throw ArgumentError(fmt::format("in '{}': {}", to_utf8(path), error.what()));
  }
}

/// Returns null for `--config`. Dashes may stand for underscores.
const ArgumentField* find_field(std::string_view flag, const FlagOptions& options) {
  std::string name(flag.substr(std::min(flag.find_first_not_of('-'), flag.size())));
  std::ranges::replace(name, '-', '_');
  const std::vector<ArgumentField>& table = argument_table();
  const auto field = std::ranges::find(table, own_argument_name(name), &ArgumentField::name);
  if (flag.starts_with("--") && (field != table.end() || name == "config")) {
    return field != table.end() ? &*field : nullptr;
  }
  if (!flag.starts_with('-')) {
    throw ArgumentError(fmt::format("'{}' follows no flag; write each setting as --name value", shorten(flag)));
  }
  refuse_hugging_face_argument(name);
  std::vector<std::string> known = options.program_flags;
  known.emplace_back("--config");
  for (const ArgumentField& each : table) {
    known.push_back("--" + each.name);
  }
  throw ArgumentError(unknown_name_message("flag", flag, known));
}

}  // namespace

TrainingArguments load_arguments(const std::filesystem::path& path, const TrainingArguments& defaults) {
  TrainingArguments args = defaults;
  update_from_file(args, path);
  args.validate();
  return args;
}

void save_arguments(const TrainingArguments& args, const std::filesystem::path& path) {
  write_text_file(path, dump_json(args.to_json().json(), 2) + "\n");
}

TrainingArguments parse_flags(const std::vector<std::string>& flags, const TrainingArguments& defaults,
                              const FlagOptions& options) {
  TrainingArguments args = defaults;
  JsonObject from_flags;
  for (size_t i = 0; i < flags.size(); ++i) {
    const size_t equals = flags[i].find('=');
    const std::string flag = flags[i].substr(0, equals);
    const ArgumentField* field = find_field(flag, options);
    std::string value = "true";
    if (equals != std::string::npos) {
      value = flags[i].substr(equals + 1);
    } else if (i + 1 < flags.size() && !flags[i + 1].starts_with("--")) {
      value = flags[++i];
    } else if (field == nullptr || field->type != "true|false") {
      throw ArgumentError(fmt::format("{} needs a value", flag));
    }
    if (field == nullptr) {
      update_from_file(args, value);
    } else {
      from_flags.set(field->name, value);
    }
  }
  args.update(from_flags);
  args.validate();
  return args;
}

TrainingArguments parse_flags(int argc, const char* const* argv, const TrainingArguments& defaults) {
  const std::vector<std::string> flags(argv + std::min(argc, 1), argv + argc);
  if (std::ranges::count(flags, "--help") > 0) {
    throw HelpRequested("Flags:\n" + flags_help(defaults));
  }
  return parse_flags(flags, defaults);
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
  for (const ArgumentField& field : argument_table()) {
    help += fmt::format("  --{} {} (default: {})\n      {}\n", field.name, field.type,
                        as_plain_text(field.get(defaults)), field.help);
  }
  return help;
}

}  // namespace stoker
