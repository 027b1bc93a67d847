#include "models/chat/guarded_text.h"

#include <algorithm>
#include <set>

#include "models/jinja/printing.h"
#include "models/tokenizer/tokenizer_parts.h"

namespace stoker::models {

using jinja::kGuard;

std::string with_guards(std::string_view text, const tokenization::Pipeline* pipeline) {
  check_is_utf8(text);
  std::vector<size_t> places;
  // Where a text has the guard itself, it is doubled.
  for (size_t at = text.find(kGuard); at != std::string_view::npos; at = text.find(kGuard, at + 1)) {
    places.push_back(at);
  }
  if (pipeline != nullptr) {
    pipeline->split_added_tokens(tokenization::TextBuffer::of_input(text).view(),
                                 {.token = [](const auto& /*token*/, const auto& /*text*/) {},
                                  .rest = [](const auto& /*text*/) {},
                                  .stays_text =
                                      [&](tokenization::Origin origin) {
                                        places.push_back(origin.begin);
                                        return true;
                                      }});
  }
  std::ranges::sort(places);
  places.erase(std::ranges::unique(places).begin(), places.end());
  std::string guarded;
  size_t done = 0;
  for (const size_t place : places) {
    guarded.append(text.substr(done, place - done)).append(kGuard);
    done = place;
  }
  return guarded.append(text.substr(done));
}

GuardedText::GuardedText(std::string_view rendered) {
  for (size_t at = rendered.find(kGuard); at != std::string_view::npos; at = rendered.find(kGuard)) {
    text += rendered.substr(0, at);
    rendered.remove_prefix(at + kGuard.size());
    if (rendered.starts_with(kGuard)) {
      text += kGuard;
      rendered.remove_prefix(kGuard.size());
    } else {
      guards.push_back(text.size());
    }
  }
  text += rendered;
}

tokenization::Tokens GuardedText::tokenize(const tokenization::Pipeline& pipeline) const {
  return pipeline.tokenize(tokenization::TextBuffer::of_input(text).view(), [this](tokenization::Origin origin) {
    return std::ranges::binary_search(guards, origin.begin);
  });
}

bool GuardedText::guards_only_tokens_in(std::string_view source, const tokenization::Pipeline& pipeline) const {
  std::set<std::string> guarded;
  pipeline.tokenize(tokenization::TextBuffer::of_input(text).view(), [&](tokenization::Origin origin) {
    if (std::ranges::binary_search(guards, origin.begin)) {
      guarded.insert(text.substr(origin.begin, origin.end - origin.begin));
    }
    return false;
  });
  return std::ranges::all_of(guarded,
                             [&](const std::string& token) { return source.find(token) != std::string_view::npos; });
}

}  // namespace stoker::models
