#pragma once

#include "shoal/io/row_format.h"
#include "shoal/io/row_notes.h"

namespace shoal {

// Spells out all that a file's index depends on, apart from the file.
std::string index_key(const RowFormat& format, const RowReading& reading);

}  // namespace shoal
