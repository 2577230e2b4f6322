// Streaming gzip, xz and zstd.
#pragma once

#include <memory>
#include <string_view>

#include "shoal/io/byte_source.h"

namespace shoal {

// Whether a stream that starts with `head` is gzip, xz or zstd.
bool is_compressed(std::string_view head);

// The contents of `source`, decompressed if its first bytes say so. Concatenated members read as one stream.
// Reading throws an InputError where the data is cut short or damaged.
std::unique_ptr<ByteSource> decompressed(std::unique_ptr<ByteSource> source);

}  // namespace shoal
