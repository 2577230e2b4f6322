#pragma once

#include <vector>

#include "shoal/io/stream/source_file.h"

namespace shoal {

// Collective. Gives every rank a TextCopy of each file that needs one: in memory if they are small, and else
// in the cache.
void make_text_copies(Readers& readers, std::vector<SourceFile>& files, bool are_small);

}  // namespace shoal
