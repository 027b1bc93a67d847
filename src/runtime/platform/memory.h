#pragma once

#include <cstddef>
#include <cstdint>

namespace stoker::platform {

/// Returns the process's memory that is in RAM.
int64_t resident_bytes();
int64_t peak_resident_bytes();
/// Returns the lowest of the physical memory, a container's or job's limit, and the limit of the address space.
uint64_t memory_limit();
/// Returns to the system what `malloc` holds free.
void trim_heap();

size_t page_size();
/// Returns pages that take no RAM until they are touched, or null if the system has none.
std::byte* map_pages(size_t bytes);
/// Takes exactly what one call of `map_pages` gave.
void unmap_pages(std::byte* start, size_t bytes);
/// Frees the RAM behind whole pages. They stay usable, but lose their contents.
void discard_pages(void* start, size_t bytes);

}  // namespace stoker::platform
