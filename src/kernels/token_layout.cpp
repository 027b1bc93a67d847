#include <ATen/ops/arange.h>
#include <ATen/ops/constant_pad_nd.h>
#include <fmt/format.h>

#include <stoker/core/error.h>
#include <stoker/core/tensor_dict.h>
#include <stoker/nn/token_layout.h>

#include "core/messages/range.h"
#include "kernels/device_layout.h"
#include "runtime/device/host_copies.h"
#include "runtime/device/transfer.h"

namespace stoker {
namespace {

at::Tensor checked_mask(const at::Tensor& attention_mask) {
  if (!attention_mask.defined() || attention_mask.dim() != 2) {
    throw DataError(fmt::format("an attention mask must be rows by length, but is {}", describe(attention_mask)));
  }
  return attention_mask;
}

TokenLayout layout_in_shape_of(const at::Tensor& attention_mask, at::Device device) {
  return {attention_mask.size(0), attention_mask.size(1), device};
}

/// `is_real` is on the host.
void describe_rows(const at::Tensor& is_real, at::Device device, detail::DeviceLayout& layout) {
  const at::Tensor lengths = is_real.sum(1);
  layout.is_padded_on_right = is_real.equal(at::arange(is_real.size(1), at::kLong).lt(lengths.unsqueeze(1)));
  if (lengths.min().item<int64_t>() > 0) {
    layout.packed = {.starts = upload(at::constant_pad_nd(lengths.cumsum(0), {1, 0}), device, at::kInt),
                     .longest = lengths.max().item<int64_t>()};
  }
}

}  // namespace

TokenLayout::TokenLayout(int64_t rows, int64_t length, at::Device device)
    : rows_(Range::at_least(0).check("a token layout's rows", rows)),
      length_(Range::at_least(0).check("a token layout's length", length)),
      device_(device),
      on_device_(device.is_cpu() ? nullptr : std::make_shared<detail::DeviceLayout>()) {}

TokenLayout TokenLayout::with_padding(const at::Tensor& attention_mask) {
  const at::Device device = checked_mask(attention_mask).device();
  TokenLayout layout = layout_in_shape_of(attention_mask, device);
  layout.mask_ = attention_mask.ne(0);
  return layout;
}

TokenLayout::TokenLayout(const at::Tensor& attention_mask)
    : TokenLayout(attention_mask, checked_mask(attention_mask).device()) {}

TokenLayout::TokenLayout(const at::Tensor& attention_mask, at::Device device)
    : TokenLayout(layout_in_shape_of(checked_mask(attention_mask), device)) {
  const at::Tensor on_host = host_copy_of(attention_mask);
  if (!on_host.defined()) {
    mask_ = attention_mask.ne(0).to(device);
    return;
  }
  const at::Tensor is_real = on_host.ne(0);
  const at::Tensor kept = is_real.flatten().nonzero().flatten();
  if (kept.size(0) == rows_ * length_) {
    return;
  }
  mask_ = upload(is_real, device, at::kBool);
  if (!device.is_mps()) {
    kept_ = upload(kept, device, at::kLong);
    if (on_device_) {
      describe_rows(is_real, device, *on_device_);
    }
  }
}

at::Tensor TokenLayout::pack(const at::Tensor& padded) const {
  if (!padded.defined() || padded.dim() < 2 || padded.size(0) != rows_ || padded.size(1) != length_) {
    throw ModelError(
        fmt::format("cannot pack {}, since the layout has {} rows of {}", describe(padded), rows_, length_));
  }
  const at::Tensor all = padded.flatten(0, 1);
  return kept_.defined() ? all.index_select(0, kept_) : all;
}

at::Tensor TokenLayout::unpack(const at::Tensor& tokens) const {
  if (!tokens.defined() || tokens.dim() < 1 || tokens.size(0) != num_tokens()) {
    throw ModelError(fmt::format("cannot unpack {}, since the layout has {} tokens", describe(tokens), num_tokens()));
  }
  std::vector<int64_t> shape = tokens.sizes().vec();
  shape[0] = rows_ * length_;
  // `index_copy_` would keep the tokens alive until the backward pass.
  const at::Tensor all = kept_.defined() ? tokens.new_zeros(shape).index_put_({kept_}, tokens) : tokens;
  return all.unflatten(0, {rows_, length_});
}

at::Tensor TokenLayout::columns() const {
  return pack(at::arange(length_, at::TensorOptions(device_).dtype(at::kLong)).expand({rows_, length_}));
}

}  // namespace stoker
