// Tells from their names which files of a data set are meant for training, validation and testing.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace shoal {

// Each holds files, globs or folders.
struct FileRoles {
  std::vector<std::string> train;
  std::vector<std::string> validation;
  std::vector<std::string> test;
};

// By a word such as "test" in a name below the files' common folder. Files without such a word are for
// training. Nothing if all files have one role, or none is for training.
std::optional<FileRoles> roles_by_name(const std::vector<std::string>& files);

}  // namespace shoal
