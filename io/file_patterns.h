// Turns the file names and globs of a job into files.
#pragma once

#include <string>
#include <vector>

namespace shoal {

// The files of each pattern in turn, a glob's matches sorted bytewise, and no file twice. A name that exists
// is taken literally, whatever characters it has. A folder, or a pattern with no match, is an InputError.
std::vector<std::string> expand_file_patterns(const std::vector<std::string>& patterns);

}  // namespace shoal
