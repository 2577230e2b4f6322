// The job that `shoal init` prints.
#pragma once

#include <string>
#include <vector>

namespace shoal {

struct FirstJob {
  std::string toml;
  std::vector<std::string> warnings;
};

struct FirstJobRequest {
  std::vector<std::string> patterns;
  std::string label;      // A name or a number from 1. Empty: guessed.
  std::string delimiter;  // Empty: found from each file.
};

// From a sample of the files, whose paths it makes absolute.
FirstJob make_first_job(const FirstJobRequest& request);

}  // namespace shoal
