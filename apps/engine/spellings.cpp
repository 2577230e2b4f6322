#include "shoal/engine/spellings.h"

namespace shoal {

const std::string* Spellings::find(Id id) const {
  for (const ItemNames* names : {of_data_, &inherited_}) {
    if (names == nullptr) {
      continue;
    }
    if (const auto found = names->find(id); found != names->end()) {
      return &found->second;
    }
  }
  return nullptr;
}

void Spellings::inherit(const TableRows& rows) {
  for (std::size_t row = 0; row < rows.names.size(); ++row) {
    const Id id = rows.ids[row];
    if (find(id) == nullptr && rows.names[row] != std::to_string(id)) {
      inherited_.emplace(id, rows.names[row]);
    }
  }
}

std::vector<std::string> Spellings::of(const std::vector<Id>& ids) const {
  std::vector<std::string> spellings;
  for (std::size_t i = 0; exist() && i < ids.size(); ++i) {
    const std::string* name = find(ids[i]);
    spellings.push_back(name != nullptr ? *name : std::to_string(ids[i]));
  }
  return spellings;
}

}  // namespace shoal
