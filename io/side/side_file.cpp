#include "shoal/io/side/side_file.h"

#include "shoal/framework/error.h"
#include "shoal/io/file_patterns.h"
#include "shoal/io/header_names.h"
#include "shoal/io/parquet/parquet_file.h"
#include "shoal/io/parquet/parquet_rows.h"
#include "shoal/io/text_rows.h"
#include "shoal/io/text_source.h"

namespace shoal {
namespace {

// Text is held whole, since a pipe cannot be read again and its rows must fit in memory anyway.
class SideFile {
 public:
  SideFile(const std::string& path, const RowFormat& format) : format_(format) {
    if (is_parquet(path)) {
      path_ = path;
      return;
    }
    const std::unique_ptr<ByteSource> source = open_text(path);
    name_ = source->name();
    for (std::size_t count = TextRows::kHeadBytes; count == TextRows::kHeadBytes;) {
      const std::size_t size = text_.size();
      text_.resize(size + TextRows::kHeadBytes);
      count = source->read(std::span(text_).subspan(size));
      text_.resize(size + count);
    }
  }

  void decode(const RowReading& reading, RowBlock& block, RowNotes& notes) {
    first_row_ = block.rows;
    if (path_.empty()) {
      const TextRows rows(name_, text_, format_);
      rows.parse(std::string_view(text_).substr(rows.preamble().bytes), rows.preamble().lines + 1, reading,
                 block, &notes);
      return;
    }
    const ParquetRows rows(path_, format_);
    for (Index group = 0; group < rows.file().groups(); ++group) {
      ParquetGroup(rows, group, reading).decode(rows.file().rows(group), block, &notes);
    }
  }

  Index first_row() const { return first_row_; }

  // For a row of the block. Slow, as decoders keep no line numbers.
  std::string where(Index row) const {
    if (!path_.empty()) {
      return ParquetFile(path_).where(row - first_row_);
    }
    DelimitedReader reader(std::make_unique<MemorySource>(name_, text_), format_.delimiter);
    if (format_.multiline == false) {
      reader.keep_cells_on_one_line();
    }
    const RowLayout layout = find_row_layout(reader, format_);
    for (Index next = first_row_;; reader.next()) {
      const Cells cells = reader.cells();
      const bool is_header = std::ranges::equal(cells.first(filled_width(cells)), layout.header);
      if (!is_header && next++ == row) {
        return reader.where();
      }
    }
  }

 private:
  const RowFormat& format_;
  std::string path_;  // Of a Parquet file.
  std::string name_;
  std::string text_;
  Index first_row_ = 0;
};

std::string where(const std::vector<SideFile>& files, Index row) {
  return std::prev(std::ranges::upper_bound(files, row, {}, &SideFile::first_row))->where(row);
}

void index_keys(const std::vector<SideFile>& files, const RowFormat& format, SideRows& side) {
  const RowColumn& keys = side.block.columns.back();
  const std::string setting = format.columns.back().job_key("from");
  side.row_of_key.reserve(side.block.rows);
  for (Index row = 0; row < side.block.rows; ++row) {
    if (keys.offsets[row] == keys.offsets[row + 1]) {
      refuse("{}: the key is empty; remove the row, or set {} to another column", where(files, row), setting);
    }
    const auto [known, is_new] = side.row_of_key.emplace(keys.ids[row], row);
    if (!is_new) {
      refuse("{} has the same key as {}; keep one row for each id, or set {} to another column",
             where(files, row), where(files, known->second), setting);
    }
  }
}

}  // namespace

SideRows read_side_rows(const std::vector<std::string>& patterns, const RowFormat& format) {
  std::vector<SideFile> files;
  for (const std::string& path : expand_file_patterns(patterns)) {
    files.emplace_back(path, format);
  }
  SideRows side{format.empty_block()};
  const auto decode = [&](const RowReading& reading) {
    RowNotes notes;
    side.block.clear();
    for (SideFile& file : files) {
      file.decode(reading, side.block, notes);
    }
    side.warnings = notes.warnings();
    return notes.settle(side.block.rows);
  };
  if (const RowReading settled = decode({}); settled != RowReading()) {
    decode(settled);
  }
  require(side.block.rows > 0, "{}.file has no rows", format.table);
  index_keys(files, format, side);
  return side;
}

}  // namespace shoal
