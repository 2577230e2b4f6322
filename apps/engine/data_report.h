// What `shoal inspect` says about data files.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string>
#include <vector>

#include "shoal/framework/base.h"

namespace shoal {

// Has the first `rows` values of each column. Reads a sample or, of an event log, all of it.
nlohmann::ordered_json describe_data(const std::vector<std::string>& patterns, const std::string& delimiter,
                                     Index rows);

}  // namespace shoal
