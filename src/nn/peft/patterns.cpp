#include "nn/peft/patterns.h"

#include <algorithm>
#include <set>

#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/nn/module_model.h>

#include "core/messages/text.h"
#include "core/name_patterns.h"
#include "nn/walk.h"

namespace stoker::detail {
namespace {

std::string role_word(const Layer& layer) {
  if (layer.linear() == nullptr) {
    return "embeddings";
  }
  switch (layer.linear()->options().role) {
    case LayerRole::SelfAttention:
      return "self_attention";
    case LayerRole::CrossAttention:
      return "cross_attention";
    case LayerRole::FeedForward:
      return "feed_forward";
    default:
      return "";
  }
}

const std::string& group_of(const Layer& layer) {
  return layer.linear() != nullptr ? layer.linear()->options().group : layer.embedding()->options().group;
}

bool layer_matches(const Layer& layer, const std::string& pattern) {
  const std::vector<std::string> terms = split(pattern, ": \t");
  return !terms.empty() && std::ranges::all_of(terms, [&](const std::string& term) {
    std::string word = to_lower(term);
    std::ranges::replace(word, '-', '_');
    return word == role_word(layer) || term == group_of(layer) ||
           std::ranges::any_of(layer.names(), [&](const std::string& name) { return name_matches(name, term); });
  });
}

std::vector<Layer> layers_matching(const std::vector<Layer>& candidates, const std::string& pattern,
                                   std::string_view what) {
  std::vector<Layer> matches = candidates;
  std::erase_if(matches, [&](const Layer& layer) { return !layer_matches(layer, pattern); });
  if (matches.empty()) {
    std::vector<std::string> roles(candidates.size());
    std::ranges::transform(candidates, roles.begin(), role_word);
    std::erase(roles, "");
    fail_to_match(pattern, what, names_of(candidates), roles);
  }
  return matches;
}

/// Keeps only the layers that pass, unless none does.
void prefer(std::vector<Layer>& layers, bool (*passes)(const Layer&)) {
  if (std::ranges::any_of(layers, passes)) {
    std::erase_if(layers, [&](const Layer& layer) { return !passes(layer); });
  }
}

std::vector<Layer> default_layers(std::vector<Layer> layers) {
  std::erase_if(layers, [](const Layer& layer) { return layer.linear() == nullptr; });
  if (layers.empty()) {
    throw ArgumentError("the model has no stoker::Linear layer to choose; use that in place of torch::nn::Linear");
  }
  prefer(layers, [](const Layer& layer) { return !role_word(layer).empty(); });
  return layers;
}

}  // namespace

std::vector<Layer> choose_layers(const std::vector<Layer>& candidates, const LayerChoice& choice) {
  std::set<std::string> chosen;
  const auto take = [&](std::vector<Layer> matches) {
    if (choice.prefers_block_ends) {
      prefer(matches,
             [](const Layer& layer) { return layer.linear() != nullptr && layer.linear()->options().ends_block; });
    }
    std::ranges::copy(names_of(matches), std::inserter(chosen, chosen.end()));
  };
  if (choice.targets.empty()) {
    take(default_layers(candidates));
  }
  for (const std::string& pattern : choice.targets) {
    take(layers_matching(candidates, pattern, choice.what));
  }
  for (const std::string& pattern : choice.exclude) {
    for (const Layer& layer : layers_matching(candidates, pattern, choice.what)) {
      chosen.erase(layer.name());
    }
  }
  if (chosen.empty()) {
    throw ArgumentError(fmt::format("exclude ({}) leaves none of the targets", join_first(choice.exclude)));
  }
  std::vector<Layer> layers = candidates;
  std::erase_if(layers, [&](const Layer& layer) { return !chosen.contains(layer.name()); });
  return layers;
}

std::vector<std::string> choose_modules(const torch::nn::Module& root, const std::vector<std::string>& patterns) {
  std::vector<std::string> names;
  walk(unwrap_model(*model_view(root)), "",
       [&](const std::string& name, torch::nn::Module& /*part*/) { names.push_back(name); });
  std::erase(names, "");
  require_matches(patterns, names, "module for modules_to_save");
  std::vector<std::string> chosen;
  for (const std::string& name : names) {
    if (!lies_within(name, chosen) && name_matches_any(name, patterns)) {
      chosen.push_back(name);
    }
  }
  return chosen;
}

bool lies_within(const std::string& name, const std::vector<std::string>& modules) {
  return std::ranges::any_of(modules, [&](const std::string& each) { return (name + ".").starts_with(each + "."); });
}

}  // namespace stoker::detail
