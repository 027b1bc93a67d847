#include "core/suggest.h"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <stoker/core/registry.h>

#include "core/edit_distance.h"
#include "core/text.h"

namespace stoker {
namespace {

std::string initials(std::string_view name) {
  std::string letters;
  for (const std::string& word : split(name, "_-")) {
    letters += word.front();
  }
  return letters;
}

/// From 0 for the same name to 1 for nothing in common.
double dissimilarity(std::string_view given, std::string_view choice) {
  const double edits = static_cast<double>(edit_distance(given, choice)) /
                       static_cast<double>(std::max({given.size(), choice.size(), size_t{1}}));
  // "batch_size" and "lr" are many edits away from the names that they are short for.
  const std::string_view bare = given.substr(std::min(given.find_first_not_of('-'), given.size()));
  const bool is_short_for = (bare.size() >= 3 && choice.find(bare) != std::string_view::npos) ||
                            (bare.size() >= 2 && bare == initials(choice));
  return is_short_for ? edits / 3 : edits;
}

}  // namespace

std::optional<std::string> nearest_name(std::string_view given, const std::vector<std::string>& choices) {
  const std::string lowered = to_lower(shorten(given));
  std::optional<std::string> nearest;
  double least = 0.55;
  for (const std::string& choice : choices) {
    if (const double score = dissimilarity(lowered, to_lower(choice)); score < least) {
      least = score;
      nearest = choice;
    }
  }
  return nearest;
}

std::string unknown_name_message(std::string_view kind, std::string_view given,
                                 const std::vector<std::string>& choices) {
  std::string message = fmt::format("unknown {} '{}'", kind, shorten(given));
  if (const auto nearest = nearest_name(given, choices)) {
    message += fmt::format("; did you mean '{}'?", *nearest);
  }
  if (!choices.empty() && choices.size() <= 16) {
    message += fmt::format(" (known: {})", fmt::join(choices, ", "));
  }
  return message;
}

void detail::throw_unknown_name(const std::string& kind, const std::string& name,
                                const std::vector<std::string>& known) {
  throw ArgumentError(unknown_name_message(kind, name, known));
}

}  // namespace stoker
