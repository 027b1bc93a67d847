#pragma once

#include <functional>
#include <string>

#include <torch/nn/module.h>

#include "nn/layers/layer_classes.h"

namespace stoker {

/// Visits parents before their children. Unlike `named_modules`, it does not need a `shared_ptr` to own the module.
inline void walk(torch::nn::Module& module, const std::string& name,
                 const std::function<void(const std::string&, torch::nn::Module&)>& visit) {
  visit(name, module);
  for (const auto& child : module.named_children()) {
    walk(*child.value(), child_name(name, child.key()), visit);
  }
}

}  // namespace stoker
