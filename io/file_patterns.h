// Turns the file names, globs and folders of a job into files.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace shoal {

// The files of each pattern in turn, a glob's matches sorted bytewise, and no file twice. A name that exists
// is taken literally, whatever characters it has. A folder stands for the files in it and below it, sorted
// alike, but for hidden ones and others that are not data. A pattern that gives no file is an InputError.
std::vector<std::string> expand_file_patterns(const std::vector<std::string>& patterns);

// The first file of `patterns` that `others` name too. Nothing also if those cannot be expanded.
std::optional<std::string> first_file_in_both(const std::vector<std::string>& patterns,
                                              const std::vector<std::string>& others);

}  // namespace shoal
