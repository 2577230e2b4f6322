// A Parquet file, through Apache Arrow. Damage is an InputError that names the file.
#pragma once

#include "shoal/io/parquet/columnar_data.h"

namespace shoal {

// By content. False for a pipe, of which it reads nothing, and for a file that cannot be opened.
bool is_parquet(const std::string& path);

// Keeps the file open. A cursor holds a page at a time.
class ParquetFile final : public ColumnarData {
 public:
  explicit ParquetFile(const std::string& path);
  ~ParquetFile() override;

  Index bytes(Index group, std::size_t column) const override;
  std::unique_ptr<ParquetCursor> open(Index group, std::size_t column) const override;

 private:
  struct Reader;

  std::unique_ptr<Reader> reader_;
};

}  // namespace shoal
