// A data set's folder often holds tables of users and items beside its log, and a log's columns may change.
#pragma once

#include <string>
#include <vector>

#include "shoal/io/guess/data_guess.h"

namespace shoal {

struct UnlikeFile {
  std::string path;
  std::string cause;
};

struct SortedFiles {
  std::vector<std::string> patterns;  // Of the others. As they were given, if no file is unlike.
  std::vector<UnlikeFile> unlike;
  std::vector<DataSample> layouts;  // The first rows of one file for each set of columns among the others.
};

// Sets apart the files that a job for the log could not read. The log is the file with the surest label, or
// with events; among equals, one for training, and then the largest. Of very many files, only the first and
// the last 256 are compared. `label` is as for guess_data.
SortedFiles set_apart_unlike_files(const std::vector<std::string>& patterns, const std::string& delimiter,
                                   const std::string& label = {});

// Leaves out the features that some of the files lack.
void leave_out_partial_columns(const SortedFiles& files, const DataSample& sample, DataGuess& guess);

}  // namespace shoal
