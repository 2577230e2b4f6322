// Which rows make up each global batch, read from their files a window at a time.
#pragma once

#include "shoal/framework/random.h"
#include "shoal/io/batch_cursor.h"
#include "shoal/io/row_files.h"
#include "shoal/io/row_reader.h"

namespace shoal {

// Window w holds the rows numbered from w * `window`. Windows come in file order, and each is shuffled by the
// seed, the epoch and w. So the order depends on nothing about the ranks, the batch size or the files' ends.
class RowStream {
 public:
  // Saved with a run. Another order needs another number, and must keep this one for runs that have it.
  static constexpr Index kOrderVersion = 1;

  struct Shuffle {
    Index window = 0;
    RandomKey seed;
  };

  // One rank's consecutive part of a global batch.
  struct Share {
    const RowBlock& rows;  // Valid until the next batch.
    Index first = 0;       // Its place in the global batch.
    Index batch_size = 0;  // Over all ranks.
  };

  // The files must outlive the stream. With no `shuffle`, rows come in file order.
  RowStream(const RowFiles& files, Index batch_size, std::optional<Shuffle> shuffle = {});

  BatchCursor& cursor() { return cursor_; }
  Share next_batch(int rank, int ranks);

 private:
  void load_window(Index window);
  void move_to_row(Index row);
  void open_file_with(Index row);

  const RowFiles& files_;
  BatchCursor cursor_;
  bool shuffles_;
  Index window_rows_;
  RandomKey key_;

  std::optional<RowReader> reader_;
  const RowFiles::File* file_ = nullptr;
  Index next_row_ = 0;  // The one that the reader gives next.

  RowBlock window_;
  Index loaded_window_ = -1;
  std::vector<Index> order_;  // Of the window's rows.
  Index arranged_epoch_ = -1;
  RowBlock share_;
};

}  // namespace shoal
