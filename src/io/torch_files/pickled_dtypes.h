#pragma once

#include <array>
#include <string_view>

#include <c10/core/ScalarType.h>

namespace stoker {

struct PickledDtype {
  at::ScalarType dtype;
  /// The older dtypes are named by their storage class. The newer ones name themselves, over an untyped storage.
  std::string_view global;

  bool has_storage_class() const { return global.ends_with("Storage"); }
};

inline constexpr auto kPickledDtypes = std::to_array<PickledDtype>({
    {at::kFloat, "torch.FloatStorage"},
    {at::kDouble, "torch.DoubleStorage"},
    {at::kHalf, "torch.HalfStorage"},
    {at::kBFloat16, "torch.BFloat16Storage"},
    {at::kLong, "torch.LongStorage"},
    {at::kInt, "torch.IntStorage"},
    {at::kShort, "torch.ShortStorage"},
    {at::kChar, "torch.CharStorage"},
    {at::kByte, "torch.ByteStorage"},
    {at::kBool, "torch.BoolStorage"},
    {at::kComplexFloat, "torch.ComplexFloatStorage"},
    {at::kComplexDouble, "torch.ComplexDoubleStorage"},
    {at::kUInt16, "torch.uint16"},
    {at::kUInt32, "torch.uint32"},
    {at::kUInt64, "torch.uint64"},
    {at::kFloat8_e4m3fn, "torch.float8_e4m3fn"},
    {at::kFloat8_e5m2, "torch.float8_e5m2"},
});

inline constexpr std::string_view kUntypedStorage = "torch.storage.UntypedStorage";

}  // namespace stoker
