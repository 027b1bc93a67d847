#include "io/flags/flag_parser.h"

#include <algorithm>
#include <climits>
#include <map>
#include <utility>

#include <fmt/format.h>

#include "core/arguments/argument_field.h"
#include "core/arguments/ported_arguments.h"
#include "core/messages/suggest.h"
#include "io/files/size_limits.h"
#include "runtime/platform/paths.h"

namespace stoker {
namespace {

using nlohmann::json;

constexpr const char* kRecorded = "program_arguments";
constexpr std::string_view kSwitch = "true|false";

std::string type_of_own(const ProgramFlag& flag) {
  return std::visit([]<class T>(T* /*variable*/) { return argument_field::type_name<T>(); }, flag.variable);
}

json value_of_own(const ProgramFlag& flag) {
  return std::visit([](const auto* variable) { return argument_field::write(*variable); }, flag.variable);
}

/// The released programs take an empty word for "unset", and a few more words for true and false.
template <class T>
json respelled(const json& value) {
  const std::string word = value.is_string() ? to_lower(value.get<std::string>()) : "other";
  if (word.empty() && argument_field::kIsOptional<T>) {
    return nullptr;
  }
  const bool is_true = word == "t" || word == "y" || word == "enable";
  const bool is_false = word == "f" || word == "n" || word == "disable";
  return argument_field::type_name<T>() == kSwitch && (is_true || is_false) ? json(is_true) : value;
}

void assign_to_own(const ProgramFlag& flag, const json& value) {
  const std::string what = "--" + flag.name;
  std::visit(
      [&]<class T>(T* variable) {
        if constexpr (std::is_same_v<T, int>) {
          *variable =
              static_cast<int>(Range::between(INT_MIN, INT_MAX).check(what, read_json_as<int64_t>(value, what)));
        } else if constexpr (std::is_same_v<T, std::string>) {  // A file may give a number where a flag takes any text.
          *variable =
              value.is_number() || value.is_object() ? dump_json(value) : read_json_as<std::string>(value, what);
        } else {
          argument_field::read(respelled<T>(value), what, *variable);
        }
      },
      flag.variable);
}

/// The items of one of the program's lists may have commas or spaces between them, and add to those of earlier flags.
void add_items(const std::string& word, json& list) {
  for (const std::string& item : split(word, ",")) {
    if (!trim(item).empty()) {
      list.push_back(trim(item));
    }
  }
}

}  // namespace

std::string name_of_flag(std::string_view flag) {
  std::string name(flag.substr(std::min(flag.find_first_not_of('-'), flag.size())));
  std::ranges::replace(name, '-', '_');
  return name;
}

std::string help_entry(const std::string& name, const std::string& type, const json& default_value,
                       const std::string& help) {
  constexpr size_t kColumns = 80;
  const std::string text = as_plain_text(default_value);
  const std::string shown = text.empty() ? "none" : text;
  const std::string usage = fmt::format("  --{} {}", name, type);
  const std::string remark = fmt::format("(default: {})", shown);
  const bool fits = usage.size() + remark.size() < kColumns;
  std::string entry = fits ? fmt::format("{} {}\n", usage, remark) : usage + "\n";
  for (const std::string& line : wrap_words(fits ? help : fmt::format("{} {}", help, remark), kColumns - 6)) {
    entry += fmt::format("      {}\n", line);
  }
  return entry;
}

FlagParser::FlagParser(const std::vector<std::string>& words, std::vector<ProgramFlag> own_flags,
                       std::vector<std::string> consumed)
    : own_flags_(std::move(own_flags)),
      consumed_(std::move(consumed)),
      wants_help_(std::ranges::count(words, "--help") + std::ranges::count(words, "-h") > 0) {
  for (ProgramFlag& flag : own_flags_) {
    flag.name = name_of_flag(flag.name);
    if (flag.name.empty() || flag.name == "config" || flag.name == "help" || find_own(flag.name) != &flag) {
      throw ArgumentError(fmt::format("a program's flag needs a name of its own, but one is named '{}'", flag.name));
    }
    own_help_ += help_entry(flag.name, type_of_own(flag), value_of_own(flag), flag.help);
  }
  try {
    read(words);
  } catch (const Error&) {
    if (!wants_help_) {
      throw;
    }
  }
}

void FlagParser::read(const std::vector<std::string>& words) {
  std::map<std::string, json> values;
  for (size_t i = 0; i < words.size(); ++i) {
    const size_t equals = words[i].find('=');
    const std::string flag = words[i].substr(0, equals);
    if (flag == "--help" || flag == "-h") {
      continue;
    }
    if (!is_flag(flag)) {
      refuse(flag);
    }
    const std::string name = name_of_flag(flag);
    const std::string type = name == "config" ? "" : type_of(name);
    const bool is_own = find_own(name) != nullptr;
    const auto has_value = [&] { return i + 1 < words.size() && is_value(words[i + 1], is_own && type == "text"); };
    std::string value = "true";
    if (equals != std::string::npos) {
      value = words[i].substr(equals + 1);
    } else if (has_value()) {
      value = words[++i];
    } else if (type != kSwitch) {
      throw ArgumentError(fmt::format("{} needs a value", flag));
    }
    if (name == "config") {
      read_config(value);
    } else if (is_own && type == "list") {
      json& list = values.try_emplace(name, json::array()).first->second;
      for (add_items(value, list); has_value();) {
        add_items(words[++i], list);
      }
    } else {
      values[is_own ? name : find_argument(name)->name] = value;
    }
  }
  set_all(values);
}

void FlagParser::read_config(const std::filesystem::path& path) {
  const std::string text = read_text_file(path, kMaxSettingsBytes);
  try {
    const JsonObject entries = JsonObject::parse(text);
    json arguments = entries.json();
    set_recorded(arguments.value(kRecorded, json()));
    for (const auto& item : entries.json().items()) {
      if (find_own(item.key()) != nullptr) {
        set(item.key(), item.value());
        arguments.erase(item.key());
      } else if (!own_flags_.empty() && find_argument(item.key()) == nullptr) {
        refuse("--" + item.key());
      }
    }
    files_.push_back({path, JsonObject::from_json(std::move(arguments))});
  } catch (const ArgumentError& error) {
    throw ArgumentError(fmt::format("in '{}': {}", to_utf8(path), error.what()));
  }
}

/// Saved arguments list every flag of the program, so one that has its default does not count as given.
void FlagParser::set_recorded(const json& recorded) {
  const auto values = read_json_as<JsonObject>(recorded, kRecorded);
  for (const auto& item : values.json().items()) {
    if (const ProgramFlag* flag = find_own(item.key()); flag != nullptr && value_of_own(*flag) != item.value()) {
      set(item.key(), item.value());
    }
  }
}

void FlagParser::set(const std::string& name, const json& value) {
  if (const ProgramFlag* flag = find_own(name)) {
    assign_to_own(*flag, value);
    given_.insert(name);
  } else {
    from_flags_.update(JsonObject::from_json({{name, value}}));
  }
}

std::string FlagParser::type_of(const std::string& name) const {
  if (const ProgramFlag* flag = find_own(name)) {
    return type_of_own(*flag);
  }
  const ArgumentField* field = find_argument(name);
  if (field == nullptr) {
    refuse("--" + name);
  }
  return field->type;
}

TrainingArguments FlagParser::arguments(TrainingArguments defaults) const {
  for (const auto& [path, arguments] : files_) {
    try {
      defaults.update(arguments);
    } catch (const ArgumentError& error) {
      throw ArgumentError(fmt::format("in '{}': {}", to_utf8(path), error.what()));
    }
  }
  defaults.update(from_flags_);
  for (const ProgramFlag& flag : own_flags_) {
    defaults.program_arguments.update(JsonObject::from_json({{flag.name, value_of_own(flag)}}));
  }
  defaults.validate();
  return defaults;
}

const ProgramFlag* FlagParser::find_own(std::string_view name) const {
  const auto found = std::ranges::find(own_flags_, name, &ProgramFlag::name);
  return found != own_flags_.end() ? &*found : nullptr;
}

bool FlagParser::is_flag(const std::string& word) const {
  const std::string name = name_of_flag(word);
  return word.starts_with("--") &&
         (name == "config" || name == "help" || find_own(name) != nullptr || find_argument(name) != nullptr);
}

/// A program's own text, such as a prompt, may begin with dashes.
bool FlagParser::is_value(const std::string& word, bool is_own_text) const {
  return word != "-h" && (is_own_text ? !is_flag(word.substr(0, word.find('='))) : !word.starts_with("--"));
}

void FlagParser::set_all(const std::map<std::string, json>& values) {
  if (values.contains(kRecorded)) {
    set_recorded(values.at(kRecorded));
  }
  for (const auto& [name, value] : values) {
    set(name, value);
  }
}

void FlagParser::refuse(const std::string& flag) const {
  if (!flag.starts_with('-')) {
    throw ArgumentError(fmt::format("'{}' follows no flag; write each setting as --name value", shorten(flag)));
  }
  refuse_hugging_face_argument(name_of_flag(flag));
  std::vector<std::string> known = consumed_;
  known.emplace_back("--config");
  for (const ProgramFlag& own : own_flags_) {
    known.push_back("--" + own.name);
  }
  for (const ArgumentField& field : argument_table()) {
    known.push_back("--" + field.name);
  }
  throw ArgumentError(unknown_name_message("flag", flag, known));
}

}  // namespace stoker
