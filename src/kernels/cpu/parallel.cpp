#include "kernels/cpu/parallel.h"

#include <algorithm>
#include <exception>
#include <memory>
#include <mutex>

#include <ATen/Parallel.h>
#include <torch/csrc/stable/c/shim.h>

#include <stoker/core/error.h>

namespace stoker {
namespace {

constexpr int64_t kLeastWorkOfThread = 16384;
constexpr int64_t kFloatsInCaches = int64_t{1} << 18;

struct SharedWork {
  c10::function_ref<void(int64_t)> work;
  std::mutex mutex{};
  std::exception_ptr failure{};

  static void run(int64_t begin, int64_t end, void* self) {
    auto& shared = *static_cast<SharedWork*>(self);
    try {
      for (int64_t part = begin; part < end; ++part) {
        shared.work(part);
      }
    } catch (...) {
      const std::scoped_lock lock(shared.mutex);
      shared.failure = std::current_exception();
    }
  }
};

}  // namespace

int64_t threads_for(int64_t elements) {
  const int64_t worthwhile = elements / kLeastWorkOfThread;
  return worthwhile > 1 ? std::min<int64_t>(worthwhile, at::get_num_threads()) : 1;
}

Span share_of(int64_t count, int64_t part, int64_t parts, int64_t unit) {
  const int64_t units = (count + unit - 1) / unit;
  const auto start = [&](int64_t index) { return std::min(count, units * index / parts * unit); };
  return {start(part), start(part + 1)};
}

void run_parts(int64_t parts, c10::function_ref<void(int64_t)> work) {
  if (parts == 1) {
    work(0);
    return;
  }
  // `at::parallel_for` is inline, and uses threads only if compiled for the very OpenMP library that LibTorch loads.
  SharedWork shared{.work = work};
  if (torch_parallel_for(0, parts, 1, SharedWork::run, &shared) != AOTI_TORCH_SUCCESS) {
    throw Error("LibTorch could not run its threads");
  }
  if (shared.failure) {
    std::rethrow_exception(shared.failure);
  }
}

void for_each_row(int64_t rows, int64_t parts, c10::function_ref<void(int64_t, int64_t)> work) {
  run_parts(parts, [&](int64_t part) {
    const Span own = share_of(rows, part, parts);
    for (int64_t row = own.begin; row < own.end; ++row) {
      work(row, part);
    }
  });
}

std::vector<Piece> cut_into_pieces(const std::vector<at::Tensor>& tensors) {
  int64_t elements = 0;
  for (const at::Tensor& tensor : tensors) {
    elements += tensor.numel();
  }
  const int64_t length = elements <= kFloatsInCaches ? kLeastWorkOfThread / 8 : kLeastWorkOfThread;
  std::vector<Piece> pieces;
  pieces.reserve(tensors.size() + static_cast<size_t>(elements / length));
  for (size_t i = 0; i < tensors.size(); ++i) {
    for (int64_t start = 0; start < tensors[i].numel(); start += length) {
      pieces.push_back({.tensor = i, .span = {start, std::min(start + length, tensors[i].numel())}});
    }
  }
  return pieces;
}

void for_each_piece(const std::vector<Piece>& pieces, c10::function_ref<void(size_t)> work) {
  int64_t elements = 0;
  for (const Piece& piece : pieces) {
    elements += piece.span.size();
  }
  const int64_t parts = threads_for(elements);
  run_parts(parts, [&](int64_t part) {
    int64_t before = 0;
    for (size_t index = 0; index < pieces.size(); before += pieces[index++].span.size()) {
      if ((elements <= kFloatsInCaches ? before * parts / elements : static_cast<int64_t>(index) % parts) == part) {
        work(index);
      }
    }
  });
}

float* thread_scratch(int64_t floats) {
  constexpr size_t kCacheLine = 64;
  thread_local std::vector<float> memory;
  memory.resize(std::max(memory.size(), static_cast<size_t>(floats) + kCacheLine));
  void* start = memory.data();
  size_t room = memory.size() * sizeof(float);
  return static_cast<float*>(std::align(kCacheLine, static_cast<size_t>(floats) * sizeof(float), start, room));
}

}  // namespace stoker
