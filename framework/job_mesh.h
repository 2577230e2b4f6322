// The [mesh] of a job. docs/mesh.md describes the keys.
#pragma once

#include "shoal/framework/mesh.h"
#include "shoal/framework/options.h"

namespace shoal {

// The axes of a job's mesh. The last has the most traffic, so its ranks are neighbours. The data axis has all
// ranks that divide a batch, and each `MeshKeys::expert` neighbours along it divide the experts.
constexpr int kPipelineAxis = 0;
constexpr int kDataAxis = 1;
constexpr int kTensorAxis = 2;

constexpr Index kMostRanks = Index{1} << 20;

// Whether a dotted name is `stem`, or goes on from it after a dot.
bool is_under(std::string_view name, std::string_view stem);

struct MeshKeys {
  // Each stands for the nodes under it.
  struct Names {
    std::vector<std::string> all;
    std::string where;
  };

  MeshKeys() = default;
  explicit MeshKeys(Options mesh);

  // Why they cannot lay out so many ranks, or nothing.
  std::optional<std::string> misfit(int ranks) const;
  // Refuses a misfit.
  ProcessMesh mesh_of(int ranks) const;

  Index pipeline = 1;
  Index data = 0;  // 0: the ranks that are left.
  Index expert = 1;
  Index tensor = 1;
  std::vector<Index> order;  // Of the ranks; may be empty.
  Index chunks = 1;
  bool shards_optimizer = false;
  Names split_columns, split_rows, keep_whole, cuts;
};

}  // namespace shoal
