#pragma once

#include <cstdint>

namespace stoker {

enum class Activation : uint8_t { None, Relu, Gelu, GeluTanh, Silu, Tanh };

}  // namespace stoker
