#pragma once

#include <cstdint>
#include <type_traits>

namespace stoker::simd {

/// Holds the upper half of a float32.
enum class Bfloat16 : uint16_t {};

/// Points to values in float32 or in bfloat16. The kernels compute in float32 either way.
template <class Memory>
struct ValuesIn {
  Memory* data = nullptr;
  bool is_bfloat16 = false;

  template <class Value>
  auto* as() const {
    return static_cast<std::conditional_t<std::is_const_v<Memory>, const Value, Value>*>(data);
  }
  /// Null stays null.
  ValuesIn operator+(int64_t offset) const {
    return {data != nullptr ? as<char>() + (offset * (is_bfloat16 ? 2 : 4)) : nullptr, is_bfloat16};
  }
};
using Values = ValuesIn<const void>;
using OutputValues = ValuesIn<void>;

}  // namespace stoker::simd
