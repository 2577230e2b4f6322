// How files of one example a row are read.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "shoal/framework/row_block.h"
#include "shoal/io/spare_columns.h"

namespace shoal {

// One field of the schema. docs/data.md describes the job keys behind it.
struct ColumnSpec {
  // A `text` is no column of a job: it is copied to the output, and held as a bag of its bytes.
  enum class Type : std::uint8_t { label, weight, number, bucket, id, id_list, cross, time, text };

  std::string name;  // By which layers read it.
  Type type = Type::id;
  // Header names, or column numbers from 1 in decimal. A number may have several, and a cross has none.
  std::vector<std::string> from;
  std::string separator;             // Between the entries of a list.
  std::string weight_separator;      // Between an entry's id and its weight. Empty: it has none.
  std::string weights_from;          // The Parquet list that holds a list's weights, if any.
  std::vector<std::string> missing;  // Further spellings of an empty cell.
  std::string side;                  // The side file that it comes from, if any.

  std::string group;  // Of a column of the job that has several sources, and so several specs.
  Index place = 0;    // In the group, from 0.

  std::optional<float> positive_from;  // Of a label.
  float default_value = 0;             // This and the next two are of a number.
  bool log1p = false;
  bool standardize = false;
  std::vector<float> boundaries;  // Of a bucket; rising.
  std::vector<std::size_t> of;    // Of a cross: places in RowFormat::columns.
  std::string from_key;           // The job key behind `from`, if it is not in [data.columns].
  // The cell that an export has fixed it to. Files may then lack it, and may hold no other value.
  std::optional<std::string> constant;

  // Of an event log's own columns.
  bool is_outcome = false;            // It is hidden from candidates.
  std::vector<std::string> positive;  // Of a label: the actions that count as 1.
  std::int64_t positive_bits = 0;     // Of a label: it is 1 where a mask has any of these.

  // Its name in [data.columns].
  const std::string& key() const { return group.empty() ? name : group; }
  // One of its keys in the job, dotted, for messages.
  std::string job_key(std::string_view word) const;
  // Whether a decoder fills it.
  bool is_decoded() const { return type != Type::cross && side.empty(); }
  // Whether a decoder puts its cells in RowColumn::numbers.
  bool is_numeric() const { return type <= Type::bucket; }
};

struct StoredSide;

// A table of features that is joined by id.
struct SideSpec {
  std::string name;
  std::vector<std::string> files;  // Names or globs.
  std::string key;                 // A header name, or a column number from 1 in decimal.
  std::string on;                  // The id column of the job, or the field of an event, that it joins.
  std::string delimiter;           // These three are as in RowFormat.
  std::optional<bool> header;
  std::optional<bool> multiline;
  std::shared_ptr<const StoredSide> stored;  // If set, it stands in for the files.
};

struct RowFormat {
  // Which of "1,234" and "1.234" is a thousand and more.
  enum class DecimalMark : std::uint8_t { automatic, point, comma };

  std::vector<ColumnSpec> columns;    // At most one is a time.
  std::string delimiter;              // Empty: found from the file.
  std::optional<bool> header = true;  // Unset: found from the file. Then every source is a number.
  std::optional<bool> multiline;      // Whether quotes may hold line breaks. Unset: unless that is ambiguous.
  bool skips_bad_rows = false;
  DecimalMark decimal_mark = DecimalMark::automatic;
  std::vector<SideSpec> sides;
  std::string table = "data";  // The job's table that has `delimiter` and `header`, for messages.
  // These two are for predictions, which must stand beside the right rows.
  SpareColumns spare;
  bool warns_of_empty_rows = false;

  // Leaves only the columns that are `needed`, with those that they are made from. The sides of an event log
  // join its fields, even where a column has the same name.
  void keep_columns(std::vector<bool> needed, bool is_of_events);

  // Both have a field for each column, in the same order.
  BatchSchema schema() const;
  // A decoder fills a raw block: numbers as they are written, with NaN for a missing one; a bucket's value in
  // `numbers`; ids unsalted; nothing in a column that is not decoded. RowFinisher does the rest, and only
  // then does RowBlock::append work.
  RowBlock empty_block() const;
  // Keeps the first rows of a raw block, whose columns may hold parts of later ones.
  void cut_back(Index rows, RowBlock& raw) const;
};

}  // namespace shoal
