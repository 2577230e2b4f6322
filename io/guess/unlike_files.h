// A data set's folder often holds tables of users and items beside its log.
#pragma once

#include <string>
#include <vector>

namespace shoal {

struct SortedFiles {
  std::vector<std::string> patterns;  // Of the others. As they were given, if no file is unlike.
  std::vector<std::string> unlike;
};

// Sets apart the files that a job for the log could not read. The log is the largest file, of those with a
// label or with events if there are any. Over 64 files are taken to be alike.
SortedFiles set_apart_unlike_files(const std::vector<std::string>& patterns, const std::string& delimiter);

}  // namespace shoal
