// From the text of a cell to a 64-bit id.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shoal/framework/base.h"

namespace shoal {

struct ParsedId {
  Id id = 0;
  bool is_hashed = false;
};

// The plain decimal spelling of an int64, alone or before ".0", is that id. Any other text is its XXH3-64
// hash, so "007" and "7" differ. An empty cell has no id.
std::optional<ParsedId> parse_id(std::string_view cell);

// Text that is hashed like any other, yet probably stands for many ids: "NA" or "null", and "1.2E+17".
bool looks_missing(std::string_view text);
bool looks_rounded(std::string_view text);
constexpr std::size_t kLongestMissingWord = 4;

// Numbers the distinct ids of a column from 0, in order of appearance, and keeps their spellings.
class IdDictionary {
 public:
  // The number of the id in `cell`. An InputError, which names no file, if the cell is empty or if another
  // spelling has the same id.
  std::uint32_t add(std::string_view cell);

  const std::vector<Id>& ids() const { return ids_; }

  // Empty unless the id is a hash.
  const std::string& text(std::size_t number) const { return texts_[number]; }

 private:
  struct Slot {
    Id id = 0;
    std::uint32_t number = 0;
    bool is_used = false;
    bool is_hashed = false;
  };

  std::uint32_t add_any(std::string_view cell);
  Slot& slot_of(Id id);
  void grow();

  // Open addressing, at most half full: std::unordered_map would take a fifth of the time to read a log.
  std::vector<Slot> slots_ = std::vector<Slot>(64);
  std::vector<Id> ids_;
  std::vector<std::string> texts_;
};

}  // namespace shoal
