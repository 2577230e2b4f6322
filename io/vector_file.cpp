#include "shoal/io/vector_file.h"

#include <fmt/ranges.h>

#include "shoal/framework/error.h"
#include "shoal/io/byte_source.h"
#include "shoal/io/checkpoint_format.h"
#include "shoal/io/vector_formats.h"

namespace shoal {
namespace {

namespace fs = std::filesystem;

const TableSchema& choose_table(const CheckpointReader& reader, const fs::path& folder,
                                const std::string& name) {
  std::vector<std::string> names;
  for (const TableSchema& schema : reader.tables()) {
    if (schema.name == name || reader.tables().size() == 1) {
      return schema;
    }
    names.push_back(schema.name);
  }
  refuse("{}: there is no table '{}' among [{}]", folder.string(), name, fmt::join(names, ", "));
}

void read_checkpoint(const fs::path& path, const std::string& table, Index dim, const vectors::Take& take) {
  const fs::path folder = find_checkpoint(path);
  require(!folder.empty(), "{}: there is no checkpoint here", path.string());
  const CheckpointReader reader(folder);
  const TableSchema& schema = choose_table(reader, folder, table);
  require(schema.dim == dim, "{}: table '{}' has vectors of {} numbers, but dim is {}", folder.string(),
          schema.name, schema.dim, dim);
  require(reader.rows(schema.name) > 0, "{}: table '{}' has no vectors", folder.string(), schema.name);
  reader.read_rows(
      schema.name, [](Id) { return true; }, [&](const TableRows& rows) { take(rows.ids, rows.weights); });
}

// A pipe is not looked into, since that would use up its first bytes.
bool is_hdf5(const fs::path& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored) &&
         PeekedSource(open_file(path.string())).head().starts_with("\x89HDF");
}

}  // namespace

void read_vectors(const fs::path& path, const std::string& table, Index dim, const vectors::Take& take) {
  ensure(dim > 0, "table '{}' has width {}", table, dim);
  std::error_code ignored;
  if (fs::is_directory(path, ignored) || path.filename() == checkpoint::kManifestName) {
    read_checkpoint(path, table, dim, take);
  } else if (is_hdf5(path)) {
    vectors::read_hdf5(path, dim, take);
  } else {
    vectors::read_text(path, dim, take);
  }
}

}  // namespace shoal
