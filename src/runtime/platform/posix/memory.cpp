#include "runtime/platform/memory.h"

#include <algorithm>
#include <fstream>

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "runtime/platform/cgroup.h"

#ifdef __APPLE__
#include <mach/mach.h>
#include <malloc/malloc.h>
#elif defined(__GLIBC__)
#include <malloc.h>
#endif

namespace stoker::platform {

int64_t resident_bytes() {
#ifdef __APPLE__
  mach_task_basic_info info{};
  mach_msg_type_number_t count = MACH_TASK_BASIC_INFO_COUNT;
  ::task_info(mach_task_self(), MACH_TASK_BASIC_INFO, reinterpret_cast<task_info_t>(&info), &count);
  return static_cast<int64_t>(info.resident_size);
#else
  int64_t mapped_pages = 0;
  int64_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages;
  return resident_pages * static_cast<int64_t>(page_size());
#endif
}

int64_t peak_resident_bytes() {
  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
#ifdef __APPLE__
  return usage.ru_maxrss;
#else
  return usage.ru_maxrss * 1024;
#endif
}

uint64_t memory_limit() {
  static const uint64_t container = cgroup_memory_limit("/proc/self").value_or(UINT64_MAX);
  const int64_t pages = ::sysconf(_SC_PHYS_PAGES);
  const uint64_t physical = pages > 0 ? static_cast<uint64_t>(pages) * page_size() : UINT64_MAX;
  rlimit address_space{.rlim_cur = RLIM_INFINITY, .rlim_max = RLIM_INFINITY};
  ::getrlimit(RLIMIT_AS, &address_space);
  return std::min({physical, container, static_cast<uint64_t>(address_space.rlim_cur)});
}

void trim_heap() {
#ifdef __APPLE__
  ::malloc_zone_pressure_relief(nullptr, 0);
#elif defined(__GLIBC__)
  ::malloc_trim(0);
#endif
}

size_t page_size() {
  return static_cast<size_t>(::sysconf(_SC_PAGESIZE));
}

std::byte* map_pages(size_t bytes) {
  void* start = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) {
    return nullptr;
  }
#ifdef MADV_HUGEPAGE
  ::madvise(start, bytes, MADV_HUGEPAGE);
#endif
  return static_cast<std::byte*>(start);
}

void unmap_pages(std::byte* start, size_t bytes) {
  ::munmap(start, bytes);
}

void discard_pages(void* start, size_t bytes) {
#ifdef __APPLE__
  // macOS takes `madvise` as a hint, and keeps the pages until memory is short.
  ::mmap(start, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
#else
  ::madvise(start, bytes, MADV_DONTNEED);
#endif
}

}  // namespace stoker::platform
