#include "core/ties.h"

#include <map>
#include <tuple>

namespace stoker {

std::vector<size_t> first_of_each_tie(const std::vector<at::Tensor>& tensors) {
  using View = std::tuple<const void*, at::ScalarType, std::vector<int64_t>, std::vector<int64_t>>;
  std::map<View, size_t> seen;
  std::vector<size_t> first;
  first.reserve(tensors.size());
  for (const at::Tensor& tensor : tensors) {
    const bool has_memory = tensor.has_storage() && tensor.const_data_ptr() != nullptr;
    const View view =
        has_memory ? View(tensor.const_data_ptr(), tensor.scalar_type(), tensor.sizes().vec(), tensor.strides().vec())
                   : View(tensor.unsafeGetTensorImpl(), tensor.scalar_type(), {}, {});
    first.push_back(seen.emplace(view, first.size()).first->second);
  }
  return first;
}

void copy_into(at::Tensor target, at::Tensor source) {
  for (int64_t dim = 0; target.layout() == at::kStrided && dim < target.dim(); ++dim) {
    if (target.stride(dim) == 0 && target.size(dim) > 1) {
      target = target.narrow(dim, 0, 1);
      source = source.narrow(dim, 0, 1);
    }
  }
  target.copy_(source);
}

TensorDict all_model_tensors(const Model& model) {
  TensorDict tensors = model.named_parameters();
  for (const auto& [name, buffer] : model.named_buffers()) {
    tensors.set(name, buffer);
  }
  return tensors;
}

}  // namespace stoker
