// Writes a table of results, row by row.
#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace shoal {

struct ResultColumn {
  enum class Type : std::uint8_t { text, integer, real };

  std::string name;
  Type type = Type::text;
};

class ResultWriter {
 public:
  virtual ~ResultWriter() = default;

  // A cell for each column. Numbers are written out too.
  virtual void add_row(std::span<const std::string> cells) = 0;
  // A file has its name only once this returns. Returns warnings.
  virtual std::vector<std::string> finish() = 0;
};

// CSV on standard output if `path` is empty; else Parquet if that is its ending, and otherwise CSV. Unless it
// is `verbatim`, CSV has an apostrophe before text that a spreadsheet would run as a formula.
std::unique_ptr<ResultWriter> open_results(const std::filesystem::path& path,
                                           const std::vector<ResultColumn>& columns, bool verbatim);

std::unique_ptr<ResultWriter> open_parquet_results(const std::filesystem::path& path,
                                                   const std::vector<ResultColumn>& columns);

}  // namespace shoal
