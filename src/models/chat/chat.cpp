#include <algorithm>
#include <map>
#include <span>
#include <utility>

#include <stoker/models/chat.h>

#include "core/messages/rethrow.h"
#include "core/messages/text.h"
#include "models/chat/ordered_json.h"

namespace stoker::models {
namespace {

using nlohmann::ordered_json;

/// Removes a field, whatever its letter case, and returns it. It is null if there is none of these names.
ordered_json take_field(ordered_json& object, std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    for (auto field = object.begin(); field != object.end(); ++field) {
      if (to_lower(trim(field.key())) == name && !field->is_null()) {
        ordered_json value = std::move(*field);
        object.erase(field);
        return value;
      }
    }
  }
  return {};
}

/// Parquet gives every object all the fields that any has.
void drop_nulls(ordered_json& object) {
  for (auto field = object.begin(); field != object.end();) {
    field = field->is_null() ? object.erase(field) : std::next(field);
  }
}

/// A CSV file holds a list as the text of its JSON.
ordered_json parsed_if_text(const ordered_json& value, std::string_view name) try {
  return value.is_string() ? parse_in_order(value.get_ref<const std::string&>()) : value;
} catch (const ArgumentError&) {
  rethrow_as<ArgumentError>(fmt::format("'{}' is a text, which must then hold JSON", name));
}

std::string text_of_content(const ordered_json& content) {
  if (content.is_primitive()) {
    return content.is_string() ? content.get<std::string>() : dump_json(content);
  }
  std::string text;
  for (const ordered_json& part : content.is_array() ? content : ordered_json::array({content})) {
    const ordered_json& own = part.contains("text") ? part["text"] : part;
    if (!own.is_string()) {
      throw ArgumentError(fmt::format("its content has a part that is not text: {}", shorten(dump_json(part))));
    }
    text += own.get<std::string>();
  }
  return text;
}

std::string usual_role(const ordered_json& given) {
  if (!given.is_string() || trim(given.get_ref<const std::string&>()).empty()) {
    throw ArgumentError("it has no 'role'");
  }
  // These are ShareGPT's and Gemini's names.
  const std::map<std::string, std::string> usual = {{"human", "user"}, {"gpt", "assistant"}, {"model", "assistant"}};
  std::string role = to_lower(trim(given.get_ref<const std::string&>()));
  role = usual.contains(role) ? usual.at(role) : role;
  return role;
}

Message read_message(ordered_json fields) {
  if (!fields.is_object()) {
    throw ArgumentError(
        fmt::format("it must be an object with 'role' and 'content', but is {}", shorten(dump_json(fields))));
  }
  Message message{.role = usual_role(take_field(fields, {"role", "from"}))};
  const ordered_json content = take_field(fields, {"content", "value"});
  const ordered_json weight = take_field(fields, {"weight"});
  if (!weight.is_null() && weight != 0 && weight != 1) {
    throw ArgumentError(fmt::format("its 'weight' must be 0 or 1, but is {}", shorten(dump_json(weight))));
  }
  message.is_trained = weight != 0;
  const bool has_null_content = content.is_null() && fields.contains("content");
  drop_nulls(fields);
  if (content.is_null() && !fields.contains("tool_calls")) {
    throw ArgumentError("it has no 'content'");
  }
  if (has_null_content) {
    fields["content"] = nullptr;  // Some templates tell a tool call by that.
  }
  message.content = content.is_null() ? "" : text_of_content(content);
  message.other_fields = fields.empty() ? "" : dump_json(fields);
  return message;
}

void add_messages(const ordered_json& list, std::string_view name, std::vector<Message>& messages) {
  if (!list.is_array() || list.empty()) {
    throw ArgumentError(fmt::format("'{}' must be a list of messages, but is {}", name, shorten(dump_json(list))));
  }
  for (size_t i = 0; i < list.size(); ++i) {
    try {
      messages.push_back(read_message(list[i]));
    } catch (const ArgumentError&) {
      rethrow_as<ArgumentError>(fmt::format("message {} of '{}'", i + 1, name));
    }
  }
}

bool is_list_of_messages_as_text(const ordered_json& value) {
  const std::string_view text = value.is_string() ? trim(value.get_ref<const std::string&>()) : "";
  if (!text.starts_with('[') || !ordered_json::accept(text)) {
    return false;
  }
  ordered_json list = parse_in_order(text);
  return !list.empty() && list[0].is_object() && !take_field(list[0], {"role", "from"}).is_null();
}

/// A prompt or a completion is a list of messages, or else the text of one.
void add_side(const ordered_json& side, std::string_view name, const char* role, std::vector<Message>& messages) {
  if (is_list_of_messages_as_text(side)) {
    add_messages(parsed_if_text(side, name), name, messages);
  } else if (side.is_primitive()) {
    messages.push_back({.role = role, .content = text_of_content(side)});
  } else {
    add_messages(side, name, messages);
  }
}

std::vector<Message> take_messages(ordered_json& record) {
  std::vector<std::string> names;
  for (const auto& field : record.items()) {
    names.push_back(shorten(field.key()));
  }
  std::vector<Message> messages;
  if (const ordered_json list = take_field(record, {"messages", "conversations"}); !list.is_null()) {
    add_messages(parsed_if_text(list, "messages"), "messages", messages);
    return messages;
  }
  const ordered_json prompt = take_field(record, {"prompt"});
  const ordered_json completion = take_field(record, {"completion"});
  if (prompt.is_null() || completion.is_null()) {
    throw ArgumentError(fmt::format("it needs 'messages', or 'prompt' and 'completion', but has {}",
                                    names.empty() ? "no field" : join_first(names)));
  }
  add_side(prompt, "prompt", "user", messages);
  std::ranges::for_each(messages, [](Message& message) { message.is_trained = false; });
  add_side(completion, "completion", "assistant", messages);
  return messages;
}

/// An empty cell of a table counts as absent.
bool is_absent(const ordered_json& value) {
  return value.is_null() || (value.is_string() && value.get_ref<const std::string&>().empty());
}

/// Returns the member at `path` within `object`, which gets it if it lacks it.
ordered_json& member_at(ordered_json& object, std::span<const std::string> path) {
  if (path.empty()) {
    return object;
  }
  if (constexpr size_t kDeepest = 32; path.size() > kDeepest) {
    throw ArgumentError(fmt::format("a variable is nested more than {} levels deep", kDeepest));
  }
  if (!object.is_object()) {
    object = ordered_json::object();
  }
  return member_at(object[path.front()], path.subspan(1));
}

ordered_json take_variables(ordered_json& record) {
  constexpr std::string_view kOthers = "chat_template_kwargs";
  const ordered_json others = take_field(record, {kOthers});
  ordered_json variables = is_absent(others) ? ordered_json() : parsed_if_text(others, kOthers);
  if (!variables.is_null() && !variables.is_object()) {
    throw ArgumentError(fmt::format("'{}' must be an object", kOthers));
  }
  for (const auto& field : record.items()) {
    // A table gives an object's fields as columns with dotted names, and their values as text.
    const std::vector<std::string> path = split(field.key(), ".");
    if (path.size() > 1 && (path[0] == "tools" || path[0] == "documents")) {
      throw ArgumentError(fmt::format("'{}' must be a list, but is an object", path[0]));
    }
    if (path.size() > 1 && path[0] == kOthers) {
      const bool holds_json = field.value().is_string() && ordered_json::accept(field.value().get<std::string>());
      member_at(variables, std::span(path).subspan(1)) =
          holds_json ? parsed_if_text(field.value(), kOthers) : field.value();
    }
  }
  for (const char* name : {"tools", "documents"}) {
    if (const ordered_json list = take_field(record, {name}); !is_absent(list)) {
      variables[name] = parsed_if_text(list, name);
    }
  }
  return variables;
}

}  // namespace

Chat Chat::from_json(std::string_view record, std::string origin) {
  Chat chat{.origin = std::move(origin)};
  try {
    ordered_json fields = parse_object_in_order(record, "it");
    chat.messages = take_messages(fields);
    const ordered_json system = take_field(fields, {"system"});
    if (!is_absent(system) && chat.messages.front().role != "system") {
      chat.messages.insert(chat.messages.begin(), {.role = "system", .content = text_of_content(system)});
    }
    const ordered_json variables = take_variables(fields);
    chat.variables = variables.empty() ? "" : dump_json(variables);
  } catch (const ArgumentError&) {
    rethrow_as<DataError>(chat.origin.empty() ? "reading a chat" : chat.origin);
  }
  return chat;
}

}  // namespace stoker::models
