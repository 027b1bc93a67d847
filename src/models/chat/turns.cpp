#include "models/chat/turns.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "core/messages/text.h"

namespace stoker::models {
namespace {

std::optional<std::string> try_render(const RenderMessages& render, const jinja::List& messages, bool adds_prompt) try {
  return render(messages, adds_prompt);
} catch (const jinja::TemplateError&) {
  return std::nullopt;
}

/// Returns what is left of `text` without the start and the end that it shares with `other`.
TurnSpan difference(std::string_view text, std::string_view other) {
  const auto begin = static_cast<size_t>(std::ranges::mismatch(text, other).in1 - text.begin());
  text.remove_prefix(begin);
  other.remove_prefix(begin);
  while (!text.empty() && other.ends_with(text.back())) {
    text.remove_suffix(1);
    other.remove_suffix(1);
  }
  return {begin, begin + text.size()};
}

TurnSpan find_content(const RenderMessages& render, jinja::List messages, size_t index, std::string_view whole) {
  // No content starts or ends with this noncharacter.
  const jinja::Value original =
      std::exchange(messages[index], jinja::Dict{{"role", "assistant"}, {"content", "\uFDD1"}});
  if (const std::optional<std::string> other = try_render(render, messages, /*adds_prompt=*/false)) {
    return difference(whole, *other);
  }
  // A template may refuse a tool's reply once its call is gone.
  messages.resize(index + 1);
  const std::string other = render(messages, /*add_generation_prompt=*/false);
  messages.back() = original;
  const std::string own = render(messages, /*add_generation_prompt=*/false);
  const TurnSpan span = difference(own, other);
  if (!whole.starts_with(std::string_view(own).substr(0, span.end))) {
    throw jinja::TemplateError("it renders a tool call in a way that hides where the assistant's turn is");
  }
  return span;
}

}  // namespace

TurnSpan find_turn(const RenderMessages& render, const jinja::List& messages, size_t index, std::string_view whole) {
  TurnSpan span = find_content(render, messages, index, whole);
  // The model also writes what the template puts between the prompt and the content, such as an empty thought.
  const jinja::List before(messages.begin(), messages.begin() + static_cast<ptrdiff_t>(index));
  const std::optional<std::string> prompt = index > 0 ? try_render(render, before, /*adds_prompt=*/true) : std::nullopt;
  if (prompt && prompt->size() <= span.end && span.begin < whole.size() && whole.starts_with(*prompt)) {
    span.begin = prompt->size();
  }
  return span;
}

TurnSpan tokens_of_turn(TurnSpan bytes, const tokenization::Tokens& tokens, std::string_view whole,
                        const tokenization::Pipeline& pipeline) {
  using tokenization::Token;
  const auto is_added = [&](const Token& token) { return pipeline.added_tokens().contains(token.id); };
  const auto first =
      std::ranges::partition_point(tokens, [&](const Token& token) { return token.origin.end <= bytes.begin; });
  auto end =
      std::partition_point(first, tokens.end(), [&](const Token& token) { return token.origin.begin < bytes.end; });
  // A call and a plain answer may end in two tokens that are spelt partly alike.
  const bool has_end_token = end != first && is_added(*(end - 1)) && (end - 1)->origin.end > bytes.end;
  const auto next = std::find_if(end, tokens.end(), [&](const Token& token) {
    return !trim(whole.substr(token.origin.begin, token.origin.end - token.origin.begin)).empty();
  });
  if (!has_end_token && next != tokens.end() && is_added(*next)) {
    end = next + 1;
  }
  return {static_cast<size_t>(first - tokens.begin()), static_cast<size_t>(end - tokens.begin())};
}

}  // namespace stoker::models
