#pragma once

#include <string>
#include <vector>

#include "shoal/comm/communicator.h"

namespace shoal {

// Collective. `expand_file_patterns` as the first rank sees it: ranks that saw other files would leave some
// unread.
std::vector<std::string> list_files(Communicator& ranks, const std::vector<std::string>& patterns);

}  // namespace shoal
