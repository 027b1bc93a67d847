#pragma once

#include <cstdint>

#include <stoker/core/schema.h>
#include <stoker/core/tensor_dict.h>

namespace stoker::models {

enum class ListLabels : uint8_t {
  /// Even where the batch has some.
  None,
  /// Only those that the batch gives.
  Given,
  /// Those that the batch gives, or else each list's last item.
  GivenOrLast,
};

/// A batch's lists, checked and cut to the window that the model reads: the last items before the label.
/// Whatever has a value for each place is rows by the window's width, and padded on the right.
class ItemLists {
 public:
  /// `batch` and `items` must outlive it.
  ItemLists(const Batch& batch, const Feature& items, int64_t context, ListLabels labels);

  /// True at the places that hold an item.
  const at::Tensor& mask() const { return mask_; }
  /// From rows by the window's width by anything to rows by anything. An empty list gives its first place.
  at::Tensor at_last_place(const at::Tensor& window) const;
  /// The item column or a side feature, with 0 in the padding. One value a row is repeated at each place.
  at::Tensor window_of(const Feature& feature) const;
  at::Tensor items() const { return in_window(ids_, 0); }

  /// The item that follows each place, or -100. Undefined where there are no labels.
  const at::Tensor& targets() const { return targets_; }
  /// The items before each row's label, also before the window, and its "seen_items". The padding is negative.
  at::Tensor seen() const;

 private:
  at::Tensor following_items() const;
  at::Tensor in_window(const at::Tensor& values, int64_t padding) const;

  const Batch* batch_;
  const Feature* items_;
  at::Tensor lengths_;
  at::Tensor ids_;       // The whole lists, with -100 in the padding.
  at::Tensor is_input_;  // Of the whole lists: whether the place comes before the label.
  at::Tensor places_;    // Where each place of the window is in its whole list.
  at::Tensor mask_;
  at::Tensor targets_;
};

}  // namespace stoker::models
