#include "runtime/memory/block_pool.h"

#include <algorithm>
#include <memory>
#include <new>

#include "runtime/platform/memory.h"

namespace stoker {
namespace {

constexpr size_t kHugePage = size_t{2} << 20U;
/// Pages that are never touched cost nothing.
constexpr size_t kLeastMapping = size_t{256} << 20U;

}  // namespace

BlockPool& BlockPool::of_process() {
  static auto* const pool = new BlockPool();
  return *pool;
}

BlockPool::~BlockPool() {
  unmap_unused();
}

std::byte* BlockPool::take(size_t size) {
  const std::scoped_lock lock(mutex_);
  if (free_by_size_.empty() || free_by_size_.rbegin()->first < size) {
    unmap_unused();  // Every free mapping is too small, and would only add to the peak.
    map_more(size);
  }
  const auto [room, start] = *free_by_size_.lower_bound({size, nullptr});
  remove_free(free_.find(start));
  if (room > size) {
    add_free(start + size, room - size);
  }
  return start;
}

void BlockPool::give_back(std::byte* start, size_t size) {
  const std::scoped_lock lock(mutex_);
  if (const auto next = free_.find(start + size); next != free_.end() && !mappings_.contains(next->first)) {
    size += next->second;
    remove_free(next);
  }
  if (auto before = free_.lower_bound(start); before != free_.begin() && !mappings_.contains(start)) {
    if (--before; before->first + before->second == start) {
      start = before->first;
      size += before->second;
      remove_free(before);
    }
  }
  add_free(start, size);
}

void BlockPool::release() {
  const std::scoped_lock lock(mutex_);
  unmap_unused();
  const size_t page = platform::page_size();
  for (const auto& [start, size] : free_) {
    void* first_page = start;
    if (size_t rest = size; std::align(page, page, first_page, rest) != nullptr) {
      platform::discard_pages(first_page, rest / page * page);
    }
  }
}

size_t BlockPool::mapped_bytes() const {
  const std::scoped_lock lock(mutex_);
  size_t total = 0;
  for (const auto& [start, size] : mappings_) {
    total += size;
  }
  return total;
}

void BlockPool::add_free(std::byte* start, size_t size) {
  free_.emplace(start, size);
  free_by_size_.emplace(size, start);
}

void BlockPool::remove_free(Blocks::iterator block) {
  free_by_size_.erase({block->second, block->first});
  free_.erase(block);
}

void BlockPool::map_more(size_t least) {
  const size_t exact = (least + kHugePage - 1) / kHugePage * kHugePage;
  for (const size_t size : {std::max(exact, kLeastMapping), exact}) {
    if (std::byte* start = platform::map_pages(size)) {
      mappings_.emplace(start, size);
      add_free(start, size);
      return;
    }
  }
  throw std::bad_alloc();
}

void BlockPool::unmap_unused() {
  std::erase_if(mappings_, [this](const auto& mapping) {
    const auto block = free_.find(mapping.first);
    if (block == free_.end() || block->second != mapping.second) {
      return false;
    }
    remove_free(block);
    platform::unmap_pages(mapping.first, mapping.second);
    return true;
  });
}

}  // namespace stoker
