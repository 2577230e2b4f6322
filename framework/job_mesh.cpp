#include "shoal/framework/job_mesh.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "shoal/framework/error.h"

namespace shoal {
namespace {

constexpr Index kMostChunks = 64;

MeshKeys::Names read_names(Options& mesh, std::string_view key) {
  return {mesh.has(key) ? mesh.texts(key) : std::vector<std::string>{}, mesh.where(key)};
}

std::vector<Index> read_order(Options& mesh) {
  if (!mesh.has("ranks")) {
    return {};
  }
  std::vector<Index> order = mesh.integers("ranks", {}, {0, kMostRanks - 1});
  std::vector<Index> sorted = order;
  std::ranges::sort(sorted);
  if (const auto twice = std::ranges::adjacent_find(sorted); twice != sorted.end()) {
    refuse("{}: process id {} is listed twice, but a rank has one place in the mesh", mesh.where("ranks"),
           *twice);
  }
  return order;
}

}  // namespace

bool is_under(std::string_view name, std::string_view stem) {
  return name.starts_with(stem) && (name.size() == stem.size() || name[stem.size()] == '.');
}

MeshKeys::MeshKeys(Options mesh)
    : pipeline(mesh.integer("pipeline", 1, {1, kMostRanks})),
      data(mesh.has("data") ? mesh.integer("data", {}, {1, kMostRanks}) : 0),
      expert(mesh.integer("expert", 1, {1, kMostRanks})),
      tensor(mesh.integer("tensor", 1, {1, kMostRanks})),
      order(read_order(mesh)),
      chunks(mesh.integer("chunks", 1, {1, kMostChunks})),
      shards_optimizer(mesh.flag("shard_optimizer", false)),
      split_columns(read_names(mesh, "split_columns")),
      split_rows(read_names(mesh, "split_rows")),
      keep_whole(read_names(mesh, "keep_whole")),
      cuts(read_names(mesh, "cuts")) {
  require(chunks == 1 || pipeline > 1, "{}: chunks take turns on the stages, so set mesh.pipeline above 1",
          mesh.where("chunks"));
}

std::optional<std::string> MeshKeys::misfit(int ranks) const {
  std::vector<std::string_view> names;
  std::vector<Index> extents;
  double product = 1;  // It may pass 2^63.
  const auto take = [&](std::string_view name, Index extent, bool is_named) {
    if (is_named) {
      names.push_back(name);
      extents.push_back(extent);
      product *= static_cast<double>(extent);
    }
  };
  take("pipeline", pipeline, true);
  take("data", data, data > 0);
  take("expert", expert, expert > 1);
  take("tensor", tensor, true);
  const std::string axes =
      fmt::format("mesh.{} is {}", fmt::join(names, " x mesh."), fmt::join(extents, " x "));
  if (data > 0 && product != ranks) {
    return fmt::format("{} = {:.0f} ranks, but the job has {}", axes, product, ranks);
  }
  if (std::fmod(ranks, product) != 0) {
    return fmt::format("{}, which needs a multiple of {:.0f} ranks, but the job has {}", axes, product,
                       ranks);
  }
  if (!order.empty() && (count_of(order) != ranks || std::ranges::max(order) >= ranks)) {
    return fmt::format("mesh.ranks must list each of the job's ranks, 0 to {}, but has {} ids up to {}",
                       ranks - 1, order.size(), std::ranges::max(order));
  }
  return {};
}

ProcessMesh MeshKeys::mesh_of(int ranks) const {
  if (const std::optional<std::string> reason = misfit(ranks)) {
    refuse("the mesh does not fit: {}", *reason);
  }
  std::vector<int> ids(ranks);
  std::iota(ids.begin(), ids.end(), 0);
  std::ranges::transform(order, ids.begin(), [](Index id) { return static_cast<int>(id); });
  return {{pipeline, ranks / (pipeline * tensor), tensor}, std::move(ids), {"pipeline", "data", "tensor"}};
}

}  // namespace shoal
