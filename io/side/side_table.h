// Features that are kept in a file of their own, and joined by id. Every rank holds all of them.
#pragma once

#include <span>

#include "shoal/framework/extent.h"
#include "shoal/io/number_statistics.h"
#include "shoal/io/side/side_file.h"

namespace shoal {

// Several threads may use one at a time.
class SideTable {
 public:
  // Reads the files of one of the format's sides.
  SideTable(const RowFormat& format, const SideSpec& side);

  // Reads them to be kept.
  static StoredSide store(const RowFormat& format, const SideSpec& side);

  const SideSpec& spec() const { return spec_; }
  bool has(Id key) const { return rows_.row_of_key.contains(key); }

  // Fills this side's columns of a raw block of the format, with a row for each key. A key that the table
  // lacks gets missing cells.
  void join(std::span<const Id> keys, RowBlock& raw) const;
  // The same for files of rows, whose keys are in the block.
  void join(RowBlock& raw) const;
  // How many of these rows of such a block have a key that the table lacks.
  Index count_absent(const RowBlock& raw, Extent rows) const;

  // Of the table's own rows, each counted once.
  const NumberStatistics& statistics() const { return statistics_; }
  // Of its keys and values, whatever their order and their files' format.
  std::uint64_t fingerprint() const { return fingerprint_; }
  // About what the files held.
  const std::vector<std::string>& warnings() const { return rows_.warnings; }
  // `counted` is like "60 items".
  std::string absence_warning(Index absent, std::string_view counted) const;

 private:
  Index row_of(Id key) const;
  template <class RowOf>
  void gather(Index count, const RowOf& row_of, RowBlock& raw) const;

  SideSpec spec_;
  std::vector<std::size_t> places_;  // In the job's format, of each column of `rows_`.
  std::size_t key_place_;            // Of the column named by `on`. Past the last one for an event log.
  SideRows rows_;                    // The last row has only missing cells.
  NumberStatistics statistics_;
  std::uint64_t fingerprint_ = 0;
};

// One for each side of the format.
std::vector<SideTable> read_side_tables(const RowFormat& format);

NumberStatistics statistics_of(std::span<const SideTable> sides);

// The fingerprint of the data together with their side tables. With none, it is that of the data.
std::uint64_t fingerprint_with(std::uint64_t of_data, std::span<const SideTable> sides);

}  // namespace shoal
