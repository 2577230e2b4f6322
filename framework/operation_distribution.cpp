#include "shoal/framework/operation_distribution.h"

#include <fmt/format.h>

#include "shoal/framework/error.h"

namespace shoal {
namespace {

using Entry = OperationDistribution::Entry;

std::span<const Distribution> tensors_of(const Entry& entry) {
  if (const auto* list = std::get_if<std::vector<Distribution>>(&entry)) {
    return *list;
  }
  const auto* tensor = std::get_if<Distribution>(&entry);
  return {tensor, tensor == nullptr ? 0U : 1U};
}

void require_within(const ProcessMesh& mesh, std::string_view noun, const std::vector<Entry>& entries) {
  for (std::size_t i = 0; i < entries.size(); ++i) {
    for (const Distribution& tensor : tensors_of(entries[i])) {
      if (tensor.mesh() == mesh) {
        continue;
      }
      for (const int rank : tensor.mesh().process_ids()) {
        require(mesh.contains(rank), "{} {} lies on rank {}, which is not in the operation's mesh", noun, i,
                rank);
      }
    }
  }
}

std::string describe(const Entry& entry) {
  if (const auto* tensor = std::get_if<Distribution>(&entry)) {
    return tensor->to_string();
  }
  if (std::holds_alternative<std::monostate>(entry)) {
    return "null";
  }
  std::vector<std::string> members;
  for (const Distribution& tensor : tensors_of(entry)) {
    members.push_back(fmt::format("{{{}}}", tensor.to_string()));
  }
  return fmt::format("[{}]", fmt::join(members, ","));
}

std::string describe(std::string_view noun, const std::vector<Entry>& entries) {
  std::string text;
  for (std::size_t i = 0; i < entries.size(); ++i) {
    text += fmt::format(",{}({}):{{{}}}", noun, i, describe(entries[i]));
  }
  return text;
}

}  // namespace

OperationDistribution::OperationDistribution(ProcessMesh mesh, std::vector<Entry> operands,
                                             std::vector<Entry> results, int chunk_id)
    : mesh_(std::move(mesh)),
      operands_(std::move(operands)),
      results_(std::move(results)),
      chunk_id_(chunk_id) {
  require(chunk_id_ >= kNoChunk, "a chunk id must be at least {}, found {}", kNoChunk, chunk_id_);
  require_within(mesh_, "operand", operands_);
  require_within(mesh_, "result", results_);
}

std::string OperationDistribution::to_string() const {
  return fmt::format("{{mesh:{{shape:[{}],process_ids:[{}]}}{}{},chunk_id:{}}}",
                     fmt::join(mesh_.shape(), ","), fmt::join(mesh_.process_ids(), ","),
                     describe("operand", operands_), describe("result", results_), chunk_id_);
}

}  // namespace shoal
