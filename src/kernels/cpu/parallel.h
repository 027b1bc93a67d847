#pragma once

#include <cstdint>
#include <vector>

#include <ATen/core/Tensor.h>
#include <c10/util/FunctionRef.h>

// These run work on LibTorch's threads. The split depends only on the size and the thread count, so results repeat.
namespace stoker {

/// Covers the half-open range [`begin`, `end`).
struct Span {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
};

/// Returns how many threads are worth waking for work that costs as much as a pass over `elements` floats.
int64_t threads_for(int64_t elements);
/// Returns one of `parts` nearly equal spans, which begin at multiples of `unit`.
Span share_of(int64_t count, int64_t part, int64_t parts, int64_t unit = 1);

void run_parts(int64_t parts, c10::function_ref<void(int64_t part)> work);
void for_each_row(int64_t rows, int64_t parts, c10::function_ref<void(int64_t row, int64_t part)> work);

/// Names a short run of one tensor's elements.
struct Piece {
  size_t tensor = 0;
  Span span{};
};
std::vector<Piece> cut_into_pieces(const std::vector<at::Tensor>& tensors);
/// Tensors that fit the caches are shared in whole stretches, as a GEMM shares them. Otherwise the threads take the
/// pieces round-robin, because some stretches are cheaper than others.
void for_each_piece(const std::vector<Piece>& pieces, c10::function_ref<void(size_t index)> work);

/// Returns this thread's scratch memory, aligned to a cache line. It is valid until the thread's next call.
float* thread_scratch(int64_t floats);

}  // namespace stoker
