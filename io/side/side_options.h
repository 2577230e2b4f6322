// The job keys of side tables.
#pragma once

#include "shoal/framework/options.h"
#include "shoal/io/row_format.h"

namespace shoal {

// `data` is the job's [data], which gave `columns`. `joinable` has the names that `on` may take.
std::vector<SideSpec> read_sides(Options& data, const std::vector<ColumnSpec>& columns,
                                 const std::vector<std::string>& joinable);

}  // namespace shoal
