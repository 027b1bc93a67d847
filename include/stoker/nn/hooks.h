#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <torch/nn/module.h>
#include <torch/nn/pimpl.h>

namespace stoker {

/// Owns a hook, which is called for as long as its handle lives. Either the handle or the module may die first.
class [[nodiscard]] HookHandle {
 public:
  HookHandle() = default;
  explicit HookHandle(std::shared_ptr<void> hook) : hook_(std::move(hook)) {}
  HookHandle(HookHandle&&) = default;
  HookHandle& operator=(HookHandle&&) = default;

  void remove() { hook_.reset(); }

 private:
  std::shared_ptr<void> hook_;
};

/// Sees a tensor on its way through a module, and may assign another in its place.
using Hook = std::function<void(at::Tensor&)>;

/// A place in a module's `forward` where hooks run. The module registers it as a child, which gives it its name, and
/// passes a tensor through it. It has no parameters, and is no part of any saved file.
class HookPointImpl : public torch::nn::Module {
 public:
  /// Hooks run in the order they were added. Add none while another thread is in `forward`.
  HookHandle add_hook(Hook hook);
  bool in_use() const;

  at::Tensor forward(at::Tensor tensor);
  bool is_serializable() const override { return false; }

 private:
  std::vector<std::weak_ptr<Hook>> hooks_;
};
TORCH_MODULE(HookPoint);

/// The dotted paths of the hook points under `root`, in module order.
std::vector<std::string> hook_point_names(const torch::nn::Module& root);
/// Throws, naming the nearest hook point, where there is none at `path`.
HookHandle add_hook(const torch::nn::Module& root, std::string_view path, Hook hook);

}  // namespace stoker
