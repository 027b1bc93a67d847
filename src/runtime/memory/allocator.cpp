#include <cstring>
#include <limits>
#include <memory>
#include <new>

#include <c10/core/CPUAllocator.h>

#include <stoker/runtime/allocator.h>

#include "runtime/memory/block_pool.h"

namespace stoker {
namespace {

/// This stands directly before each tensor's memory.
struct BlockHeader {
  std::byte* start;
  size_t size;
};
/// This is LibTorch's alignment. A block has this many bytes to spare, for the header and the padding.
constexpr size_t kTensorAlignment = 64;
/// `new` already caches smaller blocks, as long as it is not asked to align them.
constexpr size_t kLeastPooledBlock = size_t{32} << 10U;
static_assert(sizeof(BlockHeader) <= __STDCPP_DEFAULT_NEW_ALIGNMENT__);

std::byte* take_block(size_t bytes) {
  const size_t size = (bytes + (2 * kTensorAlignment) - 1) / kTensorAlignment * kTensorAlignment;
  const BlockHeader header{
      size < kLeastPooledBlock ? static_cast<std::byte*>(::operator new(size)) : BlockPool::of_process().take(size),
      size};
  void* place = header.start + sizeof header;
  size_t room = size - sizeof header;
  auto* data = static_cast<std::byte*>(std::align(kTensorAlignment, bytes, place, room));
  std::memcpy(data - sizeof header, &header, sizeof header);
  return data;
}

void free_block(void* data) {
  if (data == nullptr) {
    return;
  }
  BlockHeader header{};
  std::memcpy(&header, static_cast<std::byte*>(data) - sizeof header, sizeof header);
  header.size < kLeastPooledBlock ? ::operator delete(header.start)
                                  : BlockPool::of_process().give_back(header.start, header.size);
}

class CachingCpuAllocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    if (bytes > std::numeric_limits<size_t>::max() / 2) {
      throw std::bad_alloc();
    }
    std::byte* data = bytes > 0 ? take_block(bytes) : nullptr;
    return {data, data, free_block, c10::kCPU};
  }

  c10::DeleterFnPtr raw_deleter() const override { return free_block; }
  void copy_data(void* target, const void* source, size_t bytes) const override {
    default_copy_data(target, source, bytes);
  }
};

}  // namespace

void use_caching_allocator() {
  static auto* const allocator = new CachingCpuAllocator();  // Tensors point to it until the process ends.
  c10::SetCPUAllocator(allocator);
}

}  // namespace stoker
