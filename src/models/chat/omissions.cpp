#include "models/chat/omissions.h"

#include <algorithm>
#include <cctype>

#include "models/chat/ordered_json.h"

namespace stoker::models {
namespace {

/// It looks for words, because a template may trim a text, rearrange it or escape it as JSON.
bool has_words_of(std::string_view content, std::string_view rendered, size_t& place) {
  const auto is_letter = [](unsigned char byte) { return byte >= 0x80 || std::isalnum(byte) != 0; };
  for (size_t begin = 0; begin < content.size(); ++begin) {
    const std::string_view rest = content.substr(begin);
    const std::string_view word(rest.begin(), std::ranges::find_if_not(rest, is_letter));
    begin += word.size();
    place = rendered.find(word, place);
    place = place != std::string_view::npos ? place : rendered.find(word);
    if (place == std::string_view::npos) {
      return false;
    }
  }
  return true;
}

bool has_calls_of(const Message& message, std::string_view rendered) {
  const auto fields = parse_object_in_order(message.other_fields, "a message's other_fields");
  const auto calls = fields.value("tool_calls", nlohmann::ordered_json::array());
  return !calls.is_array() ||
         std::ranges::all_of(
             calls.get_ref<const nlohmann::ordered_json::array_t&>(), [&](const nlohmann::ordered_json& call) {
               const nlohmann::ordered_json& function = call.contains("function") ? call["function"] : call;
               return !function.contains("name") || !function["name"].is_string() ||
                      rendered.find(function["name"].get_ref<const std::string&>()) != std::string_view::npos;
             });
}

}  // namespace

bool omits_content(const Chat& chat, std::string_view rendered) {
  size_t place = 0;
  return std::ranges::any_of(chat.messages, [&](const Message& message) {
    const bool may_lose_words = message.role == "assistant" && &message != &chat.messages.back();
    return !has_calls_of(message, rendered) || (!may_lose_words && !has_words_of(message.content, rendered, place));
  });
}

}  // namespace stoker::models
