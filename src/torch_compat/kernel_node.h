#pragma once

#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include <ATen/core/Tensor.h>
#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/saved_variable.h>

namespace stoker {

/// An autograd node of Stoker's own, which needs nothing from LibTorch's engine. It is built as LibTorch's derivatives
/// are, because a `torch::autograd::Function` costs more than a small layer's arithmetic.
class KernelNode : public torch::autograd::Node {
 public:
  /// Makes this the gradient function of `outputs`, which must be new tensors and no views. Any of the others may be
  /// undefined, and `saved` may include outputs.
  void connect(at::ArrayRef<at::Tensor> inputs, at::ArrayRef<at::Tensor> outputs, at::ArrayRef<at::Tensor> saved);
  void release_variables() override;

 protected:
  size_t num_saved() const { return saved_.size(); }
  /// Throws if the tensor was freed by an earlier backward pass, or changed in place.
  at::Tensor saved(size_t position);

 private:
  std::vector<torch::autograd::SavedVariable> saved_;
};

template <class Derived, class... Arguments>
auto make_node(Arguments&&... arguments) {
  if constexpr (std::is_base_of_v<c10::intrusive_ptr_target, Derived>) {
    return c10::make_intrusive<Derived>(std::forward<Arguments>(arguments)...);
  } else {  // Earlier versions of LibTorch need this deleter to free a deep graph without recursion.
    return std::shared_ptr<Derived>(new Derived(std::forward<Arguments>(arguments)...),
                                    [](Derived* node) { deleteNode(node); });
  }
}

}  // namespace stoker
