#pragma once

#include <string_view>

#include <c10/core/Device.h>

namespace stoker {

/// The device that `name` means here: "auto" (CUDA, then MPS, then the CPU), "cpu", "cuda", "cuda:N" or "mps".
/// Under a launcher, "auto" and "cuda" are this rank's GPU. Throws, saying what there is, where it is absent.
at::Device select_device(std::string_view name = "auto");

/// Gives back what the allocators hold for reuse: the device's cache, CUDA's inter-process handles, pinned memory and
/// freed host memory. The Trainer calls it after each run.
void empty_cache(at::Device device);

}  // namespace stoker
