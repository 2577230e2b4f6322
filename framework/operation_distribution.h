#pragma once

#include <variant>

#include "shoal/framework/placement.h"

namespace shoal {

// Where an operation runs, how it needs its operands, and how it leaves its results. Ranks outside its mesh
// skip it. Bad arguments are refused with an InputError.
class OperationDistribution {
 public:
  // An absent optional, a tensor, or a list of tensors.
  using Entry = std::variant<std::monostate, Distribution, std::vector<Distribution>>;

  static constexpr int kNoChunk = -1;

  OperationDistribution(ProcessMesh mesh, std::vector<Entry> operands, std::vector<Entry> results,
                        int chunk_id = kNoChunk);

  const ProcessMesh& mesh() const { return mesh_; }
  const std::vector<Entry>& operands() const { return operands_; }
  const std::vector<Entry>& results() const { return results_; }
  // Its virtual stage in an interleaved pipeline, which affects no value.
  int chunk_id() const { return chunk_id_; }

  std::string to_string() const;

 private:
  ProcessMesh mesh_;
  std::vector<Entry> operands_;
  std::vector<Entry> results_;
  int chunk_id_;
};

}  // namespace shoal
