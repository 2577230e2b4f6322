#include "shoal/engine/serving/row_chunks.h"

#include <algorithm>

#include "shoal/framework/interruption.h"

namespace shoal {

RowChunks::RowChunks(Readers& readers, const RowFiles& files, const RowFinisher& finisher, Index chunk_rows,
                     int ranks, int rank)
    : pool_(readers.pool()),
      files_(files),
      finisher_(finisher),
      chunk_rows_(chunk_rows),
      ranks_(ranks),
      next_chunk_(rank) {
  if (std::ranges::any_of(files.stretches({0, files.rows()}), &Stretch::is_group)) {
    in_order_.emplace(files);
  }
  while (count_of(ahead_) <= pool_.threads()) {
    begin_next();
  }
}

void RowChunks::begin_next() {
  const Index first = std::min(next_chunk_ * chunk_rows_, files_.rows());
  const Extent rows{first, std::min(first + chunk_rows_, files_.rows())};
  Slot& slot = ahead_.emplace_back(pool_);
  const auto decode = [this, rows, &chunk = slot.chunk] {
    chunk = {rows.begin, files_.format().empty_block()};
    RangeReader own(files_);
    (in_order_ ? *in_order_ : own).read(rows, [&](RowBlock& raw, Extent wanted) {
      finisher_.finish(raw);
      for (Index row = wanted.begin; row < wanted.end; ++row) {
        chunk.rows.append(raw, row);
      }
    });
    std::vector<RowColumn>& columns = chunk.rows.columns;
    const Index texts =
        std::ranges::count(files_.format().columns, ColumnSpec::Type::text, &ColumnSpec::type);
    std::move(columns.end() - texts, columns.end(), std::back_inserter(chunk.texts));
    columns.resize(columns.size() - texts);
  };
  slot.task.add(decode, next_chunk_, in_order_ ? this : nullptr);
  next_chunk_ += ranks_;
}

RowChunks::Chunk RowChunks::next() {
  ahead_.front().task.wait();
  check_interruption();
  Chunk chunk = std::move(ahead_.front().chunk);
  ahead_.pop_front();
  begin_next();
  return chunk;
}

}  // namespace shoal
