#pragma once

#include <deque>

#include "arrays.h"
#include "shoal/io/parquet/memory_batch.h"

namespace shoal::python {

// The columns that shoal/_batches.py has laid out. It keeps their arrays alive.
class LentBatch {
 public:
  LentBatch(Index rows, const nb::list& columns);

  // Valid for as long as this is.
  const std::shared_ptr<const ColumnarData>& data() const { return data_; }

 private:
  MemoryColumn read_column(nb::handle column);
  const Borrowed& borrow(nb::handle array, const std::string& name);
  std::span<const Index> borrow_indices(nb::handle array, const std::string& name);

  std::deque<Borrowed> arrays_;
  std::shared_ptr<const ColumnarData> data_;
};

}  // namespace shoal::python
