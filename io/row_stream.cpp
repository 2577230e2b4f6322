#include "shoal/io/row_stream.h"

#include <algorithm>
#include <filesystem>

#include "shoal/framework/error.h"
#include "shoal/framework/suggest.h"
#include "shoal/io/sample_order.h"

namespace shoal {
namespace {

constexpr Index kUnshuffledWindow = 4096;

[[noreturn]] void refuse_changed(const RowFiles::File& file) {
  refuse("{} has changed since the run began; a run keeps its data", printable(file.path));
}

}  // namespace

RowStream::RowStream(const RowFiles& files, Index batch_size, std::optional<Shuffle> shuffle)
    : files_(files),
      cursor_(files.rows, batch_size),
      shuffles_(shuffle.has_value()),
      window_rows_(shuffle ? shuffle->window : kUnshuffledWindow),
      key_(shuffle ? shuffle->seed.with("row order") : RandomKey()),
      window_(files.format.empty_block()),
      share_(window_) {}

RowStream::Share RowStream::next_batch(int rank, int ranks) {
  const Index epoch = cursor_.position().epoch;
  const Extent places = cursor_.advance();
  const Extent mine = shard_extent(places.size(), ranks, rank);
  share_.clear();
  for (Index place = places.begin + mine.begin; place < places.begin + mine.end; ++place) {
    const Index window = place / window_rows_;
    if (window != loaded_window_) {
      load_window(window);
    }
    if (epoch != arranged_epoch_) {
      arrange(order_, window_.rows, shuffles_, key_.with(epoch).with(window));
      arranged_epoch_ = epoch;
    }
    share_.append(window_, order_[place % window_rows_]);
  }
  return {share_, mine.begin, places.size()};
}

void RowStream::load_window(Index window) {
  window_.clear();
  const Index first = window * window_rows_;
  for (Index row = first; row < std::min(first + window_rows_, files_.rows); ++row) {
    move_to_row(row);
    reader_->append_to(window_);
  }
  loaded_window_ = window;
  arranged_epoch_ = -1;
}

void RowStream::move_to_row(Index row) {
  if (!reader_ || row < next_row_ || row >= file_->first_row + file_->rows) {
    open_file_with(row);
  }
  for (; next_row_ <= row; ++next_row_) {
    if (!reader_->next()) {
      refuse_changed(*file_);
    }
  }
}

void RowStream::open_file_with(Index row) {
  file_ = &*std::prev(std::ranges::upper_bound(files_.files, row, {}, &RowFiles::File::first_row));
  std::error_code ignored;
  if (std::filesystem::file_size(file_->path, ignored) != file_->bytes) {
    refuse_changed(*file_);
  }
  reader_.emplace(file_->path, files_.format, files_.reading, files_.statistics);
  next_row_ = file_->first_row;
}

}  // namespace shoal
