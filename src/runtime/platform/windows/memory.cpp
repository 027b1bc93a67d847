#include "runtime/platform/memory.h"

#include <algorithm>

#include "runtime/platform/windows/win32.h"

// This needs windows.h before it.
#include <psapi.h>

namespace stoker::platform {
namespace {

PROCESS_MEMORY_COUNTERS memory_counters() {
  PROCESS_MEMORY_COUNTERS counters{};
  ::K32GetProcessMemoryInfo(::GetCurrentProcess(), &counters, sizeof counters);
  return counters;
}

/// Containers and schedulers set their limits on the process's job object.
uint64_t job_memory_limit() {
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION job{};
  ::QueryInformationJobObject(nullptr, JobObjectExtendedLimitInformation, &job, sizeof job, nullptr);
  const auto limit = [&](DWORD flag, uint64_t bytes) {
    return (job.BasicLimitInformation.LimitFlags & flag) != 0 ? bytes : UINT64_MAX;
  };
  return std::min(limit(JOB_OBJECT_LIMIT_PROCESS_MEMORY, job.ProcessMemoryLimit),
                  limit(JOB_OBJECT_LIMIT_JOB_MEMORY, job.JobMemoryLimit));
}

}  // namespace

int64_t resident_bytes() {
  return static_cast<int64_t>(memory_counters().WorkingSetSize);
}

int64_t peak_resident_bytes() {
  return static_cast<int64_t>(memory_counters().PeakWorkingSetSize);
}

uint64_t memory_limit() {
  MEMORYSTATUSEX status{};
  status.dwLength = sizeof status;
  return std::min<uint64_t>(::GlobalMemoryStatusEx(&status) != FALSE ? status.ullTotalPhys : UINT64_MAX,
                            job_memory_limit());
}

void trim_heap() {
  ::HeapCompact(::GetProcessHeap(), 0);
}

size_t page_size() {
  SYSTEM_INFO system{};
  ::GetSystemInfo(&system);
  return system.dwPageSize;
}

std::byte* map_pages(size_t bytes) {
  return static_cast<std::byte*>(::VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE));
}

void unmap_pages(std::byte* start, size_t /*bytes*/) {
  ::VirtualFree(start, 0, MEM_RELEASE);
}

void discard_pages(void* start, size_t bytes) {
  ::VirtualAlloc(start, bytes, MEM_RESET, PAGE_READWRITE);
  ::VirtualUnlock(start, bytes);  // For pages that are not locked, this takes them out of the working set.
}

}  // namespace stoker::platform
