#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "core/messages/text.h"

namespace stoker {

/// Returns whether a class such as "torch::nn::BatchNorm2dImpl" or "LlamaRMSNorm" is a normalization layer.
inline bool is_norm_class(std::string_view class_name) {
  std::string name = to_lower(class_name.substr(0, class_name.find('<')));
  for (const std::string_view suffix : {"impl", "1d", "2d", "3d"}) {
    if (name.ends_with(suffix)) {
      name.resize(name.size() - suffix.size());
    }
  }
  return name.ends_with("norm");
}

inline bool is_embedding_class(std::string_view class_name) {
  return class_name.substr(0, class_name.find('<')).find("Embedding") != std::string_view::npos;
}

inline std::string child_name(const std::string& parent, const std::string& child) {
  return parent.empty() ? child : parent + "." + child;
}

}  // namespace stoker
