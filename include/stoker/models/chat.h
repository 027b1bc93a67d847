#pragma once

#include <cstdint>
#include <ctime>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <stoker/models/tokenizer.h>

namespace stoker::models {

struct Message {
  /// The usual ones are "system", "user", "assistant" and "tool".
  std::string role{};
  std::string content{};
  /// This is a JSON object with any other fields, such as "tool_calls". It is text, so that its keys keep their order.
  std::string other_fields{};
  /// An assistant's message without this is only context, and adds nothing to the loss.
  bool is_trained = true;
};

struct Chat {
  std::vector<Message> messages{};
  /// This is a JSON object with more variables for the template, such as "tools".
  std::string variables{};
  /// Names the chat in errors, as in "'train.jsonl', line 3".
  std::string origin{};

  /// Reads a JSON object with "messages", or with "prompt" and "completion". A fault is a `DataError`.
  static Chat from_json(std::string_view record, std::string origin = "");
};

struct ChatTemplateOptions {
  /// This is a JSON object with variables for every chat, such as `{"enable_thinking": false}`.
  std::string variables{};
  /// Keeps it as text where a chat's own text spells a special token, such as "<|im_end|>".
  bool split_special_tokens = true;
  /// A few templates print the date, which is this time's in UTC. The default is the present.
  std::optional<std::time_t> now{};
};

struct EncodedChat {
  std::vector<int64_t> ids{};
  /// Holds the ids of the assistant's turns, each with the token that ends it, and -100 elsewhere.
  std::vector<int64_t> labels{};
  /// This many tokens were cut from the end.
  int64_t num_truncated = 0;
  /// The template left something out, as some do with a system message, a thought or a tool call.
  bool is_incomplete = false;
};

/// Lays chats out as a model expects them, by running its tokenizer's Jinja template as `apply_chat_template` does.
/// Threads may share it. If the template refuses a chat, that is a `DataError` with its reason.
class ChatTemplate {
 public:
  /// Throws a `ModelError` if the tokenizer has no template, or one that cannot be read.
  explicit ChatTemplate(Tokenizer tokenizer, const ChatTemplateOptions& options = {});

  /// With `add_generation_prompt`, the text ends with the start of the assistant's next turn.
  std::string render(const Chat& chat, bool add_generation_prompt = false) const;
  /// Returns the tokens to generate the assistant's next turn from.
  std::vector<int64_t> encode_prompt(const Chat& chat) const;
  /// Returns the tokens to train on.
  EncodedChat encode(const Chat& chat, std::optional<int64_t> max_length = std::nullopt) const;

  /// Returns the special token that follows an assistant's message, if there is one.
  std::optional<int64_t> end_of_turn_id() const;
  const Tokenizer& tokenizer() const { return tokenizer_; }

 private:
  struct Impl;

  Tokenizer tokenizer_;
  std::shared_ptr<const Impl> impl_;
};

}  // namespace stoker::models
