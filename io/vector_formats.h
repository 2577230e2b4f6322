// The readers behind read_vectors.
#pragma once

#include <algorithm>

#include "shoal/io/vector_file.h"

namespace shoal::vectors {

using Take = std::function<void(std::span<const Id> ids, std::span<const float> weights)>;

// About 4 MiB, and few enough rows that their ids are small as text too.
inline Index rows_in_a_piece(Index dim) {
  constexpr Index kMostWeights = Index{1} << 20U;
  constexpr Index kMostRows = Index{1} << 15U;
  return std::clamp<Index>(kMostWeights / dim, 1, kMostRows);
}

void read_hdf5(const std::filesystem::path& path, Index dim, const Take& take);
void read_text(const std::filesystem::path& path, Index dim, const Take& take);

}  // namespace shoal::vectors
