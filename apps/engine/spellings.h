#pragma once

#include "shoal/io/checkpoint.h"
#include "shoal/io/events/event_format.h"

namespace shoal {

// The text of ids that are hashes, to be saved with their rows: from the run's data, or else from a
// checkpoint, whose data may have had items that these lack.
class Spellings {
 public:
  // The map must outlive this, and not change.
  void use(const ItemNames& of_data) { of_data_ = &of_data; }
  // For each table of a checkpoint, on all ranks, and then for the rows that this rank gets.
  void inherit(const TableSchema& table) { has_inherited_ = has_inherited_ || table.has_names; }
  void inherit(const TableRows& rows);

  bool exist() const { return has_inherited_ || (of_data_ != nullptr && !of_data_->empty()); }
  // None unless they exist.
  std::vector<std::string> of(const std::vector<Id>& ids) const;

 private:
  const std::string* find(Id id) const;

  const ItemNames* of_data_ = nullptr;
  ItemNames inherited_;
  bool has_inherited_ = false;
};

}  // namespace shoal
