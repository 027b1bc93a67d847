#pragma once

namespace stoker {

/// Makes LibTorch keep the memory of large CPU tensors for the next ones, in huge pages where the system has them.
/// Without it, each step pays page faults for memory that the last step gave back. It holds for the whole process
/// from then on, so call it before other threads use LibTorch. `empty_cache` gives the kept memory back.
void use_caching_allocator();

}  // namespace stoker
