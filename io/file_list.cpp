#include "shoal/io/file_list.h"

#include "shoal/io/file_patterns.h"
#include "shoal/io/packed_text.h"

namespace shoal {

std::vector<std::string> list_files(Communicator& ranks, const std::vector<std::string>& patterns) {
  std::string packed;
  on_first_rank(ranks, [&] {
    for (const std::string& path : expand_file_patterns(patterns)) {
      pack(packed, path);
    }
  });
  broadcast(ranks, packed, 0);
  std::vector<std::string> files;
  for (std::string_view rest = packed; !rest.empty();) {
    files.push_back(unpack_text(rest));
  }
  return files;
}

}  // namespace shoal
