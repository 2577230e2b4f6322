// Reads and writes rows by id between two steps, wherever their owners are. All of it is collective, each
// rank brings ids of its own, and all arrays are on the host.
#pragma once

#include "shoal/layers/embedding/embeddings.h"

namespace shoal {

class TableAccess {
 public:
  static constexpr std::int64_t kAbsent = IdEntry::kFree;

  // Does not communicate. Refuses a name that no table has.
  TableAccess(Embeddings& embeddings, const std::string& name);

  Index dim() const { return lookup_.table().spec().dim; }
  Index size() const;
  // Of all ranks, ascending.
  std::vector<Id> ids() const;

  // An id without a row gets zeros, and the count `kAbsent`.
  struct Rows {
    std::vector<float> weights;
    std::vector<std::int64_t> counts;
  };
  Rows read(std::span<const Id> ids) const;
  // Of several rows for one id, the last of the highest rank holds.
  void write(std::span<const Id> ids, std::span<const float> weights) const;

 private:
  // For each rank, the places of the ids that it is to hear of.
  using Places = std::vector<std::vector<Index>>;

  Places places_of(std::span<const Id> ids, bool tells_all_copies) const;

  Embeddings& embeddings_;
  Communicator& ranks_;
  Lookup& lookup_;
};

}  // namespace shoal
