// Opens a file that should hold text.
#pragma once

#include <memory>
#include <string>

#include "shoal/io/byte_source.h"

namespace shoal {

// The file's text: decompressed, converted from UTF-16 to UTF-8, and without a byte-order mark. Archives,
// workbooks and other well-known formats are an InputError that says what to do.
std::unique_ptr<ByteSource> open_text(const std::string& path);

}  // namespace shoal
