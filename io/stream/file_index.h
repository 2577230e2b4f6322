// What a first pass learns about rows. Each of these can be made in parts and joined, with the same result
// however the rows were cut.
#pragma once

#include "shoal/io/number_statistics.h"
#include "shoal/io/row_notes.h"

namespace shoal {

// Of raw values in their order. Checkpoints hold it, so a change here keeps their runs from resuming.
struct RowHash {
  std::uint64_t value = 0;
  Index rows = 0;

  void add(const RowBlock& raw);
  void append(const RowHash& later);
};

// Statistics in consecutive parts, so that those of any first rows need only a few of them to be read again.
class StatisticsTrail {
 public:
  struct Part {
    Index rows = 0;
    NumberStatistics statistics;
  };

  const std::vector<Part>& parts() const { return parts_; }
  void append(const Part& later);
  // Of as many of the first `rows` as whole parts cover.
  Part within(Index rows) const;

 private:
  std::vector<Part> parts_;
  Index rows_ = 0;
};

// Where reading can begin.
struct Mark {
  Index place = 0;  // A byte of text, or a row group.
  Index row = 0;    // How many rows come before it.
};

// Of a file, or of a part of one.
struct FileIndex {
  std::vector<Mark> marks;  // Each has rows after it.
  RowHash hash;
  RowNotes notes;
  StatisticsTrail statistics;

  Index rows() const { return hash.rows; }
  // Keeps marks at least `spacing` apart.
  void append(const FileIndex& later, Index spacing);

  std::string serialized() const;
  static FileIndex from_serialized(std::string_view packed);
};

}  // namespace shoal
