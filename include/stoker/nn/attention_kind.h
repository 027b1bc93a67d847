#pragma once

#include <cstdint>

namespace stoker {

/// Layers are numbered from 0 within each kind.
enum class AttentionKind : uint8_t {
  /// In a model of one stack, or in an encoder.
  Self,
  /// The self-attention of a decoder that follows an encoder.
  Decoder,
  Cross,
};

}  // namespace stoker
