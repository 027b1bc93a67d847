#include <algorithm>
#include <chrono>
#include <utility>

#include <stoker/core/model_output.h>
#include <stoker/models/chat.h>

#include "core/messages/range.h"
#include "core/messages/rethrow.h"
#include "models/chat/guarded_text.h"
#include "models/chat/omissions.h"
#include "models/chat/ordered_json.h"
#include "models/chat/turns.h"
#include "models/jinja/template.h"
#include "models/tokenizer/tokenizer_parts.h"

namespace stoker::models {
namespace {

using nlohmann::ordered_json;

jinja::Template compile_template(const std::string& source) {
  if (source.empty()) {
    throw ModelError("the tokenizer has no chat template; choose an instruction-tuned model, or give it one");
  }
  try {
    return jinja::Template(source);
  } catch (const jinja::TemplateError&) {
    rethrow_as<ModelError>("reading the chat template");
  }
}

ordered_json common_variables(const TokenizerParts& tokenizer, const std::string& given) {
  ordered_json variables = {{"tools", nullptr}, {"documents", nullptr}};
  for (const auto& entry : tokenizer.config.items()) {
    if (entry.key().ends_with("_token") && entry.value().is_string()) {
      variables[entry.key()] = entry.value().get<std::string>();
    }
  }
  variables.update(parse_object_in_order(given, "the chat template's variables"));
  return variables;
}

void guard_texts(ordered_json& value, const tokenization::Pipeline* pipeline) {
  if (value.is_string()) {
    value = with_guards(value.get_ref<const std::string&>(), pipeline);
  } else if (value.is_object()) {
    ordered_json entries = std::exchange(value, ordered_json::object());
    for (const auto& entry : entries.items()) {
      guard_texts(value[with_guards(entry.key(), pipeline)] = std::move(entry.value()), pipeline);
    }
  } else if (value.is_array()) {
    for (ordered_json& item : value) {
      guard_texts(item, pipeline);
    }
  }
}

std::string all_text_of(const Chat& chat) {
  std::string text = chat.variables;
  for (const Message& message : chat.messages) {
    text += message.role + message.content + message.other_fields;
  }
  return text;
}

/// Runs `work`, and names the chat in its errors.
template <class Work>
auto for_chat(const Chat& chat, const Work& work) {
  const std::string name = chat.origin.empty() ? "a chat" : chat.origin;
  try {
    return work();
  } catch (const jinja::TemplateError&) {
    rethrow_as<DataError>(name + ": the chat template fails on it");
  } catch (const Error&) {
    rethrow_as<DataError>(name);
  }
}

}  // namespace

struct ChatTemplate::Impl {
  std::shared_ptr<const tokenization::Pipeline> pipeline;
  jinja::Template usual;
  /// A few models have another template for chats with tools.
  jinja::Template for_tools;
  jinja::Dict variables;
  bool splits_special_tokens;
  std::time_t now;

  /// Holds one chat as the template sees it.
  struct Prepared {
    const Impl& impl;
    jinja::List messages;
    jinja::Value variables;

    GuardedText render(const jinja::List& shown, bool add_generation_prompt) const {
      jinja::Dict all = variables.dict();
      all.emplace_back("messages", shown);
      all.emplace_back("add_generation_prompt", add_generation_prompt);
      return GuardedText((variables.find("tools")->is_given() ? impl.for_tools : impl.usual).render(all, impl.now));
    }
  };

  Prepared prepare(const Chat& chat, bool guards_tokens) const {
    const auto guarded = [&](ordered_json value) {
      guard_texts(value, guards_tokens ? pipeline.get() : nullptr);
      return jinja::Value::from_json(value);
    };
    if (chat.messages.empty()) {
      throw DataError("it has no messages");
    }
    jinja::List messages;
    for (const Message& message : chat.messages) {
      ordered_json fields = {{"role", message.role}, {"content", message.content}};
      fields.update(parse_object_in_order(message.other_fields, "a message's other_fields"));
      messages.push_back(guarded(std::move(fields)));
    }
    jinja::Dict all = variables;
    const jinja::Value own = guarded(parse_object_in_order(chat.variables, "a chat's variables"));
    all.insert(all.end(), own.dict().begin(), own.dict().end());
    return {*this, std::move(messages), std::move(all)};
  }

  /// A template that cuts or trims a text at a special token would move the guard to a token of its own.
  tokenization::Tokens tokenize(const Chat& chat, const GuardedText& rendered, bool add_generation_prompt) const {
    if (!rendered.guards.empty()) {
      const Prepared plain = prepare(chat, /*guards_tokens=*/false);
      if (plain.render(plain.messages, add_generation_prompt).text != rendered.text ||
          !rendered.guards_only_tokens_in(all_text_of(chat), *pipeline)) {
        throw DataError(
            "its text spells a special token that the chat template acts on; if that is meant, turn off "
            "split_special_tokens");
      }
    }
    return rendered.tokenize(*pipeline);
  }

  EncodedChat encode(const Chat& chat, size_t max_length) const {
    const Prepared prepared = prepare(chat, splits_special_tokens);
    const GuardedText whole = prepared.render(prepared.messages, /*add_generation_prompt=*/false);
    const tokenization::Tokens tokens = tokenize(chat, whole, /*add_generation_prompt=*/false);
    const size_t length = std::min(tokens.size(), max_length);
    EncodedChat encoded{.ids = std::vector<int64_t>(length),
                        .labels = std::vector<int64_t>(length, kIgnoreIndex),
                        .num_truncated = static_cast<int64_t>(tokens.size() - length),
                        .is_incomplete = omits_content(chat, whole.text)};
    std::transform(tokens.data(), tokens.data() + length, encoded.ids.begin(), std::mem_fn(&tokenization::Token::id));
    const RenderMessages render = [&](const jinja::List& shown, bool adds) {
      return prepared.render(shown, adds).text;
    };
    for (size_t index = 0, reached = 0; index < chat.messages.size() && reached < length; ++index) {
      if (chat.messages[index].role == "assistant" && chat.messages[index].is_trained) {
        const TurnSpan turn =
            tokens_of_turn(find_turn(render, prepared.messages, index, whole.text), tokens, whole.text, *pipeline);
        // Nothing predicts the first token.
        for (size_t i = std::max<size_t>(turn.begin, 1); i < std::min(turn.end, length); ++i) {
          encoded.labels[i] = encoded.ids[i];
        }
        reached = turn.end > turn.begin ? turn.end : reached;
      }
    }
    return encoded;
  }
};

ChatTemplate::ChatTemplate(Tokenizer tokenizer, const ChatTemplateOptions& options) : tokenizer_(std::move(tokenizer)) {
  const TokenizerParts& parts = TokenizerParts::of(tokenizer_);
  impl_ = std::make_shared<const Impl>(
      Impl{.pipeline = parts.pipeline,
           .usual = compile_template(parts.chat_template()),
           .for_tools = compile_template(parts.chat_template("tool_use")),
           .variables = jinja::Value::from_json(common_variables(parts, options.variables)).dict(),
           .splits_special_tokens = options.split_special_tokens,
           .now = options.now.value_or(std::chrono::system_clock::to_time_t(std::chrono::system_clock::now()))});
}

std::string ChatTemplate::render(const Chat& chat, bool add_generation_prompt) const {
  return for_chat(chat, [&] {
    const Impl::Prepared prepared = impl_->prepare(chat, /*guards_tokens=*/false);
    return prepared.render(prepared.messages, add_generation_prompt).text;
  });
}

std::vector<int64_t> ChatTemplate::encode_prompt(const Chat& chat) const {
  return for_chat(chat, [&] {
    const Impl::Prepared prepared = impl_->prepare(chat, impl_->splits_special_tokens);
    const GuardedText prompt = prepared.render(prepared.messages, /*add_generation_prompt=*/true);
    const tokenization::Tokens tokens = impl_->tokenize(chat, prompt, /*add_generation_prompt=*/true);
    std::vector<int64_t> ids(tokens.size());
    std::ranges::transform(tokens, ids.begin(), &tokenization::Token::id);
    return ids;
  });
}

EncodedChat ChatTemplate::encode(const Chat& chat, std::optional<int64_t> max_length) const {
  const auto limit = static_cast<size_t>(Range::at_least(1).check("max_length", max_length.value_or(INT32_MAX)));
  return for_chat(chat, [&] { return impl_->encode(chat, limit); });
}

std::optional<int64_t> ChatTemplate::end_of_turn_id() const {
  std::vector<int64_t> labels =
      encode({.messages = {{"user", "Hello"}, {"assistant", "Hello"}}, .origin = "a greeting"}).labels;
  std::erase(labels, kIgnoreIndex);
  return !labels.empty() && impl_->pipeline->added_tokens().contains(labels.back()) ? std::optional(labels.back())
                                                                                    : std::nullopt;
}

}  // namespace stoker::models
