#include "core/name_patterns.h"

#include <algorithm>
#include <iterator>

#include <fmt/format.h>

#include <stoker/core/error.h>

#include "core/messages/suggest.h"
#include "core/messages/text.h"

namespace stoker {

bool name_matches(const std::string& name, std::string_view glob) {
  const std::string text = fmt::format(".{}.", name);
  size_t position = 0;
  for (const std::string& piece : split(fmt::format(".{}.", glob), "*")) {
    position = text.find(piece, position);
    if (position == std::string::npos) {
      return false;
    }
    position += piece.size();
  }
  return true;
}

bool name_matches_any(const std::string& name, const std::vector<std::string>& globs) {
  return std::ranges::any_of(globs, [&](const std::string& glob) { return name_matches(name, glob); });
}

void fail_to_match(const std::string& pattern, std::string_view what, const std::vector<std::string>& names,
                   std::vector<std::string> words) {
  for (const std::string& name : names) {
    std::ranges::copy(split(name, "."), std::back_inserter(words));
  }
  const std::optional<std::string> nearest = nearest_name(pattern, words);
  throw ArgumentError(fmt::format("the pattern '{}' matches no {}{}; the model has {}", shorten(pattern), what,
                                  nearest ? fmt::format(" (did you mean '{}'?)", *nearest) : "",
                                  names.empty() ? "none" : join_first(names)));
}

void require_matches(const std::vector<std::string>& patterns, const std::vector<std::string>& names,
                     std::string_view what) {
  for (const std::string& pattern : patterns) {
    if (std::ranges::none_of(names, [&](const std::string& name) { return name_matches(name, pattern); })) {
      fail_to_match(pattern, what, names, {});
    }
  }
}

}  // namespace stoker
