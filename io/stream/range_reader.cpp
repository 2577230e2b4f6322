#include "shoal/io/stream/range_reader.h"

#include <algorithm>

#include "shoal/framework/error.h"
#include "shoal/framework/suggest.h"
#include "shoal/io/parquet/parquet_rows.h"

namespace shoal {
namespace {

// A run stays in a core's own caches while it is decoded, finished and taken.
constexpr Index kTextRunRows = 512;
constexpr Index kTextRunBytes = Index{256} << 10;
constexpr Index kParquetRunRows = 1024;

const Mark* mark_before(const std::vector<Mark>& marks, Index row) {
  return &*std::prev(std::ranges::upper_bound(marks, row, {}, &Mark::row));
}

void require_same_rows(bool condition, const SourceFile& file) {
  require(condition, "{} has changed since its rows were counted; a run keeps its data",
          printable(file.path));
}

}  // namespace

struct RangeReader::OpenGroup {
  OpenGroup(std::shared_ptr<const ParquetRows> opened, const Mark* start, const RowReading& reading)
      : file(std::move(opened)), mark(start), rows(*file, start->place, reading), next_row(start->row) {}

  std::shared_ptr<const ParquetRows> file;
  const Mark* mark;
  ParquetGroup rows;
  Index next_row;
};

RangeReader::RangeReader(const RowFiles& files) : files_(files) {}

RangeReader::~RangeReader() = default;

void RangeReader::read(Extent rows, const Take& take) {
  const std::vector<Index>& first_rows = files_.first_rows_;
  while (rows.size() > 0) {
    const std::size_t file = std::ranges::upper_bound(first_rows, rows.begin) - first_rows.begin() - 1;
    const Index end = std::min(rows.end, first_rows[file + 1]);
    const Extent within{rows.begin - first_rows[file], end - first_rows[file]};
    const SourceFile& source = files_.sources_.files[file];
    try {
      if (source.kind == SourceFile::Kind::parquet) {
        read_parquet(file, within, take);
      } else {
        read_text(file, within, take);
      }
    } catch (const Error&) {
      source.require_unchanged();
      throw;
    }
    source.require_unchanged();
    rows.begin = end;
  }
}

void RangeReader::read_text(std::size_t file, Extent rows, const Take& take) {
  const SourceFile& source = files_.sources_.files[file];
  SourceText stored(source, files_.format_);
  std::string text;
  RowBlock raw = files_.format_.empty_block();
  for (const Mark* from = mark_before(files_.pass_.marks[file], rows.begin); from->row < rows.end;) {
    const Mark* to = from + 1;
    while (to->row < std::min(rows.end, from->row + kTextRunRows) &&
           to->place - from->place < kTextRunBytes) {
      ++to;
    }
    stored.read({from->place, to->place}, text);
    files_.decoded_bytes_ += count_of(text);
    raw.clear();
    try {
      stored.rows().parse(text, 1, files_.reading_, raw);
    } catch (const InputError&) {
      require_same_rows(false, source);  // The first pass found no fault here.
    }
    require_same_rows(raw.rows == to->row - from->row, source);
    take(raw, {std::max(rows.begin, from->row) - from->row, std::min(rows.end, to->row) - from->row});
    from = to;
  }
}

void RangeReader::read_parquet(std::size_t file, Extent rows, const Take& take) {
  const SourceFile& source = files_.sources_.files[file];
  RowBlock raw = files_.format_.empty_block();
  while (rows.size() > 0) {
    // It is not kept if decoding fails.
    std::unique_ptr<OpenGroup> group = std::move(group_);
    const Mark* mark = mark_before(files_.pass_.marks[file], rows.begin);
    if (!group || group->mark != mark || group->next_row > rows.begin) {
      group = std::make_unique<OpenGroup>(files_.shelf_.open(source), mark, files_.reading_);
      files_.decoded_bytes_ += group->file->bytes(mark->place);
    }
    const Index end = std::min(rows.end, mark[1].row);
    while (group->next_row < end) {
      const Index first = group->next_row;
      require_same_rows(group->rows.left() > 0, source);
      raw.clear();
      group->rows.decode(std::min(kParquetRunRows, end - first), raw);
      group->next_row += raw.rows;
      if (group->next_row > std::max(rows.begin, first)) {
        take(raw, {std::max<Index>(rows.begin - first, 0), raw.rows});
      }
    }
    if (end < mark[1].row) {
      group_ = std::move(group);
    }
    rows.begin = end;
  }
}

}  // namespace shoal
