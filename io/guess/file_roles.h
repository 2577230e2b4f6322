// Tells from their names which files of a data set are meant for training, validation and testing.
#pragma once

#include <string>
#include <vector>

namespace shoal {

// Each holds files, globs or folders.
struct FileRoles {
  std::vector<std::string> train;
  std::vector<std::string> validation;
  std::vector<std::string> test;
  std::vector<std::string> warnings;  // One for each choice that rests on a name.
};

// By a word such as "test" in a name below the files' common folder. Files without such a word are for
// training, unless others are named for it. Numbered training files are put in the order of their numbers.
FileRoles roles_by_name(const std::vector<std::string>& patterns);

// For each file, whether it is named for validation or testing.
std::vector<bool> are_held_out(const std::vector<std::string>& files);

}  // namespace shoal
