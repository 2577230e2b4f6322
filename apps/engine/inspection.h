#pragma once

#include <string>
#include <vector>

#include "shoal/framework/base.h"

namespace shoal {

struct InspectRequest {
  std::vector<std::string> paths;  // One checkpoint, or files, globs and folders of data.
  bool verify = false;             // Of a checkpoint: read and check all of it.
  bool as_json = false;
  Index rows = 5;         // Of data: how many values of each column to show.
  std::string delimiter;  // Of data. Empty: found from each file.
};

// Does not communicate.
std::string inspect(const InspectRequest& request);

}  // namespace shoal
