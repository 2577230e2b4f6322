// The job that `shoal init` prints.
#pragma once

#include <string>
#include <vector>

namespace shoal {

struct FirstJob {
  std::string toml;
  std::vector<std::string> warnings;
};

// From a sample of the files, whose paths it makes absolute. `label` is a name, a number from 1, or empty.
FirstJob make_first_job(const std::vector<std::string>& patterns, const std::string& label);

}  // namespace shoal
