#pragma once

#include <deque>

#include "shoal/io/row_finishing.h"
#include "shoal/io/stream/range_reader.h"
#include "shoal/io/stream/readers.h"

namespace shoal {

// Consecutive chunks of files of rows, dealt to some ranks in turn. The readers' threads decode ahead.
class RowChunks {
 public:
  struct Chunk {
    Index first_row = 0;
    RowBlock rows;
    std::vector<RowColumn> texts;  // The format's columns of that type, which come last.
  };

  // All must outlive it.
  RowChunks(Readers& readers, const RowFiles& files, const RowFinisher& finisher, Index chunk_rows, int ranks,
            int rank);

  // The same on every rank.
  Index rounds() const { return ceil_div(files_.rows(), chunk_rows_ * ranks_); }
  // It has no rows past the end.
  Chunk next();

 private:
  struct Slot {
    explicit Slot(TaskPool& pool) : task(pool) {}

    Chunk chunk;
    TaskGroup task;
  };

  void begin_next();

  TaskPool& pool_;
  const RowFiles& files_;
  const RowFinisher& finisher_;
  Index chunk_rows_;
  int ranks_;
  Index next_chunk_;
  // Parquet is decoded in order, since a row group can only be entered at its start.
  std::optional<RangeReader> in_order_;
  std::deque<Slot> ahead_;
};

}  // namespace shoal
