// Vectors that a table starts from. The formats are described in docs/checkpoints.md.
#pragma once

#include <filesystem>
#include <functional>
#include <span>
#include <string>

#include "shoal/framework/base.h"

namespace shoal {

// Reads a checkpoint, a plain HDF5 file or delimited text on the calling rank alone, and passes on pieces of
// bounded size with `dim` weights for each id. `table` chooses among the tables of a checkpoint. Bad input is
// an InputError, which may come after some pieces. Repeated ids are passed on as they are.
void read_vectors(const std::filesystem::path& path, const std::string& table, Index dim,
                  const std::function<void(std::span<const Id> ids, std::span<const float> weights)>& take);

}  // namespace shoal
