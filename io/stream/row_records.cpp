#include "shoal/io/stream/row_records.h"

#include <algorithm>
#include <array>
#include <limits>

#include "shoal/framework/error.h"

namespace shoal {
namespace {

constexpr Index kTileRows = 64;  // Their records stay in the first cache while each column is visited.
constexpr Index kCacheLine = 64;
constexpr Index kIdBytes = sizeof(Id);
constexpr Index kFloatBytes = sizeof(float);
constexpr Index kLongBag = 255;  // In place of a count, which then follows in 32 bits.

template <class T>
void put(std::byte*& to, T value) {
  std::memcpy(to, &value, sizeof(T));
  to += sizeof(T);
}

template <class T>
void put_all(std::byte*& to, const T* values, Index count) {
  std::memcpy(to, values, count * sizeof(T));
  to += count * sizeof(T);
}

template <class T>
T take(Record& from) {
  T value;
  std::memcpy(&value, from, sizeof(T));
  from += sizeof(T);
  return value;
}

template <class T>
void take_all(Record& from, T* values, Index count) {
  std::memcpy(values, from, count * sizeof(T));
  from += count * sizeof(T);
}

void add_sizes(const RowColumn& column, Index first, std::span<Index> sizes) {
  if (column.kind != Field::Kind::bags) {
    const Index bytes =
        column.kind == Field::Kind::times ? Index{sizeof(std::int64_t)} : column.width * kFloatBytes;
    for (Index& size : sizes) {
      size += bytes;
    }
    return;
  }
  const Index* offsets = column.offsets.data() + first;
  const Index entry_bytes = kIdBytes + (column.weighted ? kFloatBytes : 0);
  for (std::size_t row = 0; row < sizes.size(); ++row) {
    const Index count = offsets[row + 1] - offsets[row];
    sizes[row] += count * entry_bytes + (count < kLongBag ? 1 : 1 + Index{sizeof(std::uint32_t)});
  }
}

void put_bag(const RowColumn& column, Index begin, Index count, std::byte*& to) {
  put(to, static_cast<std::uint8_t>(std::min(count, kLongBag)));
  if (count >= kLongBag) {
    put(to, static_cast<std::uint32_t>(count));
  }
  if (count > 0) {
    put_all(to, column.ids.data() + begin, count);
    if (column.weighted) {
      put_all(to, column.weights.data() + begin, count);
    }
  }
}

void put_bags(const RowColumn& column, Index first, std::span<std::byte*> ends) {
  const Index* offsets = column.offsets.data() + first;
  const Id* ids = column.ids.data();
  const Index simple_below = column.weighted ? 0 : count_of(column.ids);
  std::array<std::byte, kIdBytes> nowhere{};
  for (std::byte*& end : ends) {
    const Index begin = *offsets++;
    const Index count = *offsets - begin;
    if (count > 1 || begin >= simple_below) {
      put_bag(column, begin, count, end);
      continue;
    }
    // Whether a cell is empty cannot be predicted, so nothing branches on it.
    std::byte* to = end;
    put(to, static_cast<std::uint8_t>(count));
    const std::array<std::byte*, 2> targets{nowhere.data(), to};
    std::memcpy(targets[count], ids + begin, kIdBytes);
    end = to + count * kIdBytes;
  }
}

void put_column(const RowColumn& column, Index row, std::span<std::byte*> ends) {
  if (column.kind == Field::Kind::bags) {
    put_bags(column, row, ends);
  } else if (column.kind == Field::Kind::times) {
    for (std::byte*& end : ends) {
      put(end, column.times[row++]);
    }
  } else if (column.width == 1) {
    for (std::byte*& end : ends) {
      put(end, column.numbers[row++]);
    }
  } else {
    for (std::byte*& end : ends) {
      put_all(end, column.numbers.data() + row++ * column.width, column.width);
    }
  }
}

// Keeps room for one id in each row that is still to come. Returns the count.
Index take_bag(Record& from, RowColumn& column, Index used, Index rows_left) {
  Index count = take<std::uint8_t>(from);
  if (count == kLongBag) {
    count = take<std::uint32_t>(from);
  }
  if (used + count + rows_left > count_of(column.ids)) {
    column.ids.resize(2 * (used + count) + rows_left);
  }
  take_all(from, column.ids.data() + used, count);
  if (column.weighted && count > 0) {
    column.weights.resize(std::max(column.weights.size(), column.ids.size()));
    take_all(from, column.weights.data() + used, count);
  }
  return count;
}

void take_bags(std::span<Record> cursors, RowColumn& column, Index row) {
  Index* offsets = column.offsets.data();
  Index used = offsets[row];
  const Index simple_below = column.weighted ? 0 : 2;
  Id* ids = column.ids.data();
  for (Record& cursor : cursors) {
    const Record from = cursor;
    const auto count = static_cast<Index>(*from);
    if (count < simple_below) {
      std::memcpy(ids + used, from + 1, kIdBytes);
      cursor = from + 1 + count * kIdBytes;
      used += count;
    } else {
      used += take_bag(cursor, column, used, count_of(column.offsets) - row);
      ids = column.ids.data();
    }
    offsets[++row] = used;
  }
}

void take_column(std::span<Record> cursors, RowColumn& column, Index row) {
  if (column.kind == Field::Kind::bags) {
    take_bags(cursors, column, row);
  } else if (column.kind == Field::Kind::times) {
    for (Record& cursor : cursors) {
      column.times[row++] = take<std::int64_t>(cursor);
    }
  } else if (column.width == 1) {
    for (Record& cursor : cursors) {
      column.numbers[row++] = take<float>(cursor);
    }
  } else {
    for (Record& cursor : cursors) {
      take_all(cursor, column.numbers.data() + row++ * column.width, column.width);
    }
  }
}

void make_room(RowColumn& column, Index rows) {
  if (column.kind == Field::Kind::numbers) {
    column.numbers.resize(rows * column.width);
  } else if (column.kind == Field::Kind::times) {
    column.times.resize(rows);
  } else {
    column.offsets.resize(rows + 1);
    column.ids.resize(std::max(count_of(column.ids), rows));
  }
}

void prefetch(std::span<const Record> records, Index bytes_each) {
  for (const Record record : records) {
    for (Index offset = 0; offset < bytes_each; offset += kCacheLine) {
      __builtin_prefetch(record + offset);
    }
  }
}

}  // namespace

std::byte* RecordBuffer::extend(Index bytes) {
  const Index needed = size_ + bytes + kIdBytes;
  if (needed > capacity_) {
    const Index capacity = 2 * needed;  // Pages that are never touched cost nothing.
    auto larger = std::make_unique_for_overwrite<std::byte[]>(capacity);
    std::copy_n(bytes_.get(), size_, larger.get());
    bytes_ = std::move(larger);
    capacity_ = capacity;
  }
  size_ += bytes;
  return data() + size_ - bytes;
}

void append_records(const RowBlock& block, Extent rows, RecordBuffer& buffer, std::vector<Index>& starts) {
  std::array<Index, kTileRows> size_room{};
  std::array<std::byte*, kTileRows> end_room{};
  for (Index first = rows.begin; first < rows.end; first += kTileRows) {
    const std::span sizes = std::span(size_room).first(std::min(kTileRows, rows.end - first));
    const std::span ends = std::span(end_room).first(sizes.size());
    std::ranges::fill(sizes, Index{sizeof(std::uint32_t)});
    for (const RowColumn& column : block.columns) {
      add_sizes(column, first, sizes);
    }
    Index total = 0;
    for (const Index size : sizes) {
      require(size <= std::numeric_limits<std::uint32_t>::max(), "a row's values take more than 4 GiB");
      total += size;
    }
    std::byte* next = buffer.extend(total);
    for (std::size_t row = 0; row < sizes.size(); next += sizes[row++]) {
      starts.push_back(next - buffer.data());
      ends[row] = next;
      put(ends[row], static_cast<std::uint32_t>(sizes[row]));
    }
    // The memory of the next tile is cold, and is fetched meanwhile.
    const Index lines_each = ceil_div(total / kCacheLine, count_of(block.columns));
    for (const RowColumn& column : block.columns) {
      for (Index line = 0; line < lines_each; ++line, next += kCacheLine) {
        __builtin_prefetch(next, 1);
      }
      put_column(column, first, ends);
    }
  }
}

void unpack_records(std::span<const Record> records, RowBlock& block) {
  block.rows = count_of(records);
  for (RowColumn& column : block.columns) {
    make_room(column, block.rows);
  }
  const Index columns = count_of(block.columns);
  std::array<Record, kTileRows> cursor_room{};
  for (Index first = 0; first < block.rows; first += kTileRows) {
    const std::span cursors = std::span(cursor_room).first(std::min(kTileRows, block.rows - first));
    for (std::size_t row = 0; row < cursors.size(); ++row) {
      cursors[row] = records[first + row] + sizeof(std::uint32_t);
    }
    // The next tile's records are anywhere. They are asked for bit by bit, so that they arrive during the
    // work.
    std::span<const Record> coming = records.subspan(first + cursors.size());
    coming = coming.first(std::min<std::size_t>(coming.size(), kTileRows));
    const Index typical_bytes = std::min(size_of_record(records[first]) + kCacheLine, 8 * kCacheLine);
    for (Index c = 0; c < columns; ++c) {
      const Index from = c * count_of(coming) / columns;
      prefetch(coming.subspan(from, (c + 1) * count_of(coming) / columns - from), typical_bytes);
      take_column(cursors, block.columns[c], first);
    }
  }
  for (RowColumn& column : block.columns) {
    column.ids.resize(column.offsets.back());
    column.weights.resize(column.weighted ? column.ids.size() : 0);
  }
}

}  // namespace shoal
