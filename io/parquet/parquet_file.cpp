#include "shoal/io/parquet/parquet_file.h"

#include <arrow/memory_pool.h>
#include <parquet/column_reader.h>
#include <parquet/file_reader.h>

#include <array>
#include <filesystem>
#include <fstream>

#include "shoal/framework/error.h"
#include "shoal/io/byte_source.h"
#include "shoal/io/parquet/parquet_chunk.h"
#include "shoal/io/parquet/parquet_damage.h"
#include "shoal/io/parquet/parquet_schema.h"
#include "shoal/io/text.h"

namespace shoal {
namespace {

parquet::ReaderProperties reader_properties() {
  // Arrow's own allocator reserves a gigabyte, which would count against a job's memory limit.
  parquet::ReaderProperties properties(arrow::system_memory_pool());
  // Else a cursor would hold its whole column.
  properties.enable_buffered_stream();
  properties.set_buffer_size(1 << 16);
  properties.set_page_checksum_verification(true);
  return properties;
}

}  // namespace

bool is_parquet(const std::string& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) {
    return false;
  }
  std::array<char, 5> head{};
  std::ifstream(path, std::ios::binary).read(head.data(), head.size());
  const std::string_view magic(head.data(), 4);
  // A header of text may begin with these letters too, but goes on as text.
  const auto next = static_cast<unsigned char>(head[4]);
  const bool goes_on_as_text = next >= ' ' || next == '\t' || next == '\r' || next == '\n';
  return magic == "PAR1" && !goes_on_as_text;
}

struct ParquetFile::Reader {
  std::unique_ptr<parquet::ParquetFileReader> file;
};

ParquetFile::ParquetFile(const std::string& path)
    : ColumnarData(open_file(path)->name()), reader_(std::make_unique<Reader>()) {
  guarded([&] { return name(); },
          [&] {
            reader_->file = parquet::ParquetFileReader::OpenFile(path, false, reader_properties());
            const std::shared_ptr<parquet::FileMetaData> metadata = reader_->file->metadata();
            for (int column = 0; column < metadata->num_columns(); ++column) {
              add_column(describe(*metadata->schema()->Column(column)));
            }
            constexpr Index kMostRows = Index{1} << 40U;
            for (int group = 0; group < metadata->num_row_groups(); ++group) {
              const auto stored = metadata->RowGroup(group);
              if (stored->num_rows() < 0 || stored->num_rows() > kMostRows ||
                  stored->num_columns() != metadata->num_columns()) {
                throw parquet::ParquetException("a row group has an impossible size");
              }
              add_group(stored->num_rows());
            }
          });
}

ParquetFile::~ParquetFile() = default;

Index ParquetFile::bytes(Index group, std::size_t column) const {
  return guarded([&] { return name(); },
                 [&] {
                   const auto stored = reader_->file->metadata()->RowGroup(static_cast<int>(group));
                   return stored->ColumnChunk(static_cast<int>(column))->total_compressed_size();
                 });
}

std::unique_ptr<ParquetCursor> ParquetFile::open(Index group, std::size_t column) const {
  const ParquetColumn& described = columns()[column];
  const auto where = [&] {
    return fmt::format("{}, column {}", name(), excerpt(described.name));
  };
  require_readable(column);
  return guarded(where, [&] {
    const int place = static_cast<int>(column);
    const bool has_words =
        described.type == ParquetColumn::Type::text &&
        reader_->file->metadata()->schema()->Column(place)->physical_type() == parquet::Type::BYTE_ARRAY;
    const auto chunks = reader_->file->RowGroup(static_cast<int>(group));
    return make_cursor({*this, group, column,
                        has_words
                            ? chunks->ColumnWithExposeEncoding(place, parquet::ExposedEncoding::DICTIONARY)
                            : chunks->Column(place)});
  });
}

}  // namespace shoal
