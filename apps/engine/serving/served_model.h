#pragma once

#include "shoal/engine/serving/description.h"
#include "shoal/framework/parameter.h"
#include "shoal/framework/tensor_buffer.h"
#include "shoal/layers/quantized/packed_cache.h"

namespace shoal {

using TableWidths = std::map<std::string, Index>;

struct ServedTable {
  ServedTable(Device& device, const ModelReader& file, const StoredTable& stored, PackedTable::Home home,
              bool is_ranked);

  Index rows() const { return packed.view().rows; }
  Index dim() const { return packed.view().coding.dim; }

  // Into fp32 rows: the stored ones that `numbers` names, or else those from `first` on.
  void decode(Device& device, const std::int32_t* numbers, Index first, const Tensor& to) const;
  // As the training data had it.
  std::string spelling(Id id, Index row) const {
    return names.ends.empty() ? std::to_string(id) : std::string(names[row]);
  }

  PackedTable packed;
  // These are of a table whose rows are ranked.
  Array<Id> ids;
  RowNames names;
  TensorBuffer units;  // The rows at length 1, if they are few enough to be kept so.
};

// An exported model in memory. Without a cache it never changes, so any number of graphs may read it at once.
class ServedModel {
 public:
  // On a GPU, the tables stay on the host behind a cache if that is given rows, or if they do not fit.
  ServedModel(Device& device, const std::filesystem::path& path,
              const std::vector<std::string>& assignments = {}, Index cache_rows = 0);

  const Description& description() const { return description_; }
  Index step() const { return step_; }
  TableWidths widths() const;
  // Both refuse what the file lacks.
  const ServedTable& table(const std::string& name) const;
  const std::vector<float>& values_of(const Parameter& parameter) const;
  PackedCache* cache() const { return cache_.get(); }

 private:
  ServedModel(Device& device, const ModelReader& file, const std::vector<std::string>& assignments,
              Index cache_rows);

  std::string name_;
  Index step_;
  Description description_;
  std::vector<DenseRecord> dense_;
  std::map<std::string, ServedTable> tables_;
  std::unique_ptr<PackedCache> cache_;
};

// Refuses attributes that make no sense.
RowCoding coding_of(const StoredTable& table, const std::string& file);

}  // namespace shoal
