#pragma once

#include <cstdint>

#include "io/files/file.h"
#include "io/zip/zip_format.h"

namespace stoker::zip {

/// Decompresses the entry whose deflate stream begins at `position` in `file`. Returns false if the stream is damaged.
bool inflate(InputFile& file, uint64_t position, const Entry& entry, void* destination);

}  // namespace stoker::zip
