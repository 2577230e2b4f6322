// Reads and checks every row of some files once, on all ranks and threads.
#pragma once

#include "shoal/io/stream/file_index.h"
#include "shoal/io/stream/readers.h"
#include "shoal/io/stream/source_file.h"

namespace shoal {

struct FirstPass {
  std::vector<std::vector<Mark>> marks;  // For each file. The last one is its end.
  FileIndex whole;                       // Has no marks.
  Index decoded_bytes = 0;               // By this rank.
  std::vector<std::string> warnings;     // About the cache.
};

// Collective. Takes the indexes that the cache has, and makes and keeps the others. All ranks throw the
// error of the first bad row.
FirstPass make_first_pass(Readers& readers, const SourceFiles& sources, const RowFormat& format,
                          const RowReading& reading);

}  // namespace shoal
