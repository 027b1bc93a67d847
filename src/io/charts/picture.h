#pragma once

#include <string>

#include <ATen/core/Tensor.h>

namespace stoker {

/// Takes pixels as `LoggedImage` describes them, and returns a copy as uint8 [channels, height, width] on the CPU.
at::Tensor displayable_pixels(const at::Tensor& pixels);

/// Wraps displayable pixels in a PNG file without compressing them, since the core links no image library.
std::string to_stored_png(const at::Tensor& pixels);

}  // namespace stoker
