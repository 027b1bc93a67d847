#pragma once

namespace stoker {

struct SavedState;  // In saved_state.h, so that this header needs no LibTorch.

/// A part of a run whose state can be taken out and put back: an optimizer, a schedule, a callback.
class Stateful {
 public:
  virtual ~Stateful() = default;

  /// Writes into an empty `state`. The tensors may share memory with the part.
  virtual void save_state(SavedState& state) const = 0;
  /// Copies what it needs out of `state`.
  virtual void load_state(const SavedState& state) = 0;
};

}  // namespace stoker
