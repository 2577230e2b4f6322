// Exported models as host data. The layout on disk is described in docs/models.md, and files that exist
// depend on every name in it.
#pragma once

#include "shoal/io/checkpoint.h"
#include "shoal/io/durable_file.h"
#include "shoal/io/hdf5_file.h"
#include "shoal/io/side/side_file.h"

namespace shoal {

struct StoredTable {
  std::string name;
  Index precision = 0;  // FBGEMM's number for it.
  Index dim = 0;
  Index fp8_exponent_bits = 0;
  Index fp8_exponent_bias = 0;
  Index rows = 0;
  Index trained_rows = 0;  // Before pruning.
  Index row_bytes = 0;
  std::optional<Index> name_bytes;  // Of all its ids' spellings, if they are kept.
};

// Some rows of such a table.
struct PackedRows {
  std::vector<Id> ids;
  std::vector<char> bytes;
  std::vector<std::string> names;
};

// The spellings of a table's ids, by row.
struct RowNames {
  std::vector<char> letters;
  std::vector<Index> ends;

  std::string_view operator[](Index row) const {
    return {letters.data() + (row > 0 ? ends[row - 1] : 0), letters.data() + ends[row]};
  }
};

bool starts_like_hdf5(const std::filesystem::path& path);
// Whether a command's argument stands for a model, whole or not, and so for no checkpoint or data.
bool means_model(const std::filesystem::path& path);

// Until `commit`, a file that has the name stays as it is.
class ModelWriter {
 public:
  using Append = std::function<void(const PackedRows&)>;

  ModelWriter(const std::filesystem::path& path, Index step, const std::string& description);

  void add_dense(const DenseRecord& record);
  void add_side(const std::string& name, const StoredSide& side);
  // `give` appends all rows, in pieces of any size.
  void add_table(const StoredTable& table, const std::function<void(const Append&)>& give);
  void commit();

 private:
  DraftFile draft_;
  hdf5::File file_;
};

// Anything missing, damaged or too new is an InputError that names the file.
class ModelReader {
 public:
  explicit ModelReader(const std::filesystem::path& path);

  const std::string& name() const { return file_.name(); }
  Index format_version() const { return version_; }
  Index bytes() const { return file_.bytes(); }
  Index step() const { return step_; }
  const std::string& description() const { return description_; }  // TOML.

  std::vector<DenseRecord> dense() const;
  std::map<std::string, StoredSide> sides() const;

  const std::vector<StoredTable>& tables() const { return tables_; }
  std::vector<Id> ids(const StoredTable& table) const;
  RowNames names(const StoredTable& table) const;
  // In pieces of bounded size. They are known to be sound only once this returns.
  void read_rows(const StoredTable& table,
                 const std::function<void(Index first, std::span<const std::byte>)>& take) const;

  // Reads everything and checks it.
  void verify() const;

 private:
  hdf5::File file_;
  Index version_;
  Index step_;
  std::string description_;
  std::vector<StoredTable> tables_;
};

}  // namespace shoal
