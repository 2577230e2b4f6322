// Prunes and packs the tables of a checkpoint, a block of rows at a time.
#pragma once

#include <set>

#include "shoal/io/model_file.h"
#include "shoal/io/stream/data_cache.h"
#include "shoal/layers/quantized/row_coding.h"

namespace shoal {

enum class KeepBy : std::uint8_t { norm, count };

class TableExport {
 public:
  struct Choices {
    Precision precision = Precision::fp32;
    double keep = 1;
    KeepBy keep_by = KeepBy::norm;
    std::optional<std::set<Id>> only;  // If no other id can be asked for. These are never pruned.
    bool keeps_names = false;
  };

  // Reads nothing yet. Refuses a precision that the table's width does not allow.
  TableExport(const CheckpointReader& checkpoint, const TableSchema& table, Choices choices);

  // Finds which rows stay. What does not fit a bounded memory goes to a file without a name in `scratch`.
  void survey(DataCache& scratch);
  // After that: the largest magnitude that is to become fp8.
  float largest_fp8() const { return largest_; }
  StoredTable write(ModelWriter& model, Fp8 fp8) const;

 private:
  std::uint64_t worth_of(const TableRows& rows, Index row) const;
  bool stays(const TableRows& rows, Index row) const;
  void find_least_worth(DataCache& scratch);
  void each_block(const std::function<void(const TableRows&)>& take) const;

  const CheckpointReader& checkpoint_;
  Choices choices_;
  RowCoding coding_;
  StoredTable stored_;
  std::uint64_t least_worth_ = 0;
  float largest_ = 0;
};

}  // namespace shoal
