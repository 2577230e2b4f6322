#include "shoal/engine/driven/row_dealer.h"

#include <algorithm>
#include <numeric>

#include "shoal/comm/lists.h"
#include "shoal/io/stream/row_records.h"

namespace shoal {
namespace {

std::vector<Index> starts_of(Communicator& ranks, Index my_rows) {
  const std::vector<Index> counts = all_gather(ranks, my_rows);
  std::vector<Index> starts{0};
  std::partial_sum(counts.begin(), counts.end(), std::back_inserter(starts));
  return starts;
}

}  // namespace

RowDealer::RowDealer(Context& context, Index my_rows, Index micro_batches)
    : context_(context),
      starts_(starts_of(context.ranks(), my_rows)),
      share_(starts_.back(), context.replicas().shares, context.data_group().rank(), micro_batches) {}

bool RowDealer::is_in_place() const {
  const Replicas& replicas = context_.replicas();
  for (int rank = 0; rank < context_.ranks().size(); ++rank) {
    const Extent wanted = shard_extent(starts_.back(), replicas.shares, replicas.share_of_rank[rank]);
    if (wanted.begin != brought_by(rank).begin || wanted.end != brought_by(rank).end) {
      return false;
    }
  }
  return share_.parts().size() == 1 || context_.ranks().size() == 1;
}

void RowDealer::deal(RowBlock& rows) const {
  if (is_in_place()) {
    return;
  }
  Communicator& ranks = context_.ranks();
  const Index first_place = starts_[ranks.rank()];
  const auto share_of = [&](Index row) {
    return share_.seat_of(first_place + row).rank;
  };
  std::vector<RecordBuffer> parcels(context_.replicas().shares);
  std::vector<Index> unused_starts;
  for (Extent run; run.end < rows.rows; run.begin = run.end) {
    while (run.end < rows.rows && share_of(run.end) == share_of(run.begin)) {
      ++run.end;
    }
    append_records(rows, run, parcels[share_of(run.begin)], unused_starts);
  }

  std::vector<std::span<const std::byte>> outgoing;
  for (const int share : context_.replicas().share_of_rank) {
    outgoing.emplace_back(parcels[share].data(), parcels[share].size());
  }
  RecordBuffer arrived;
  for (const std::vector<std::byte>& parcel : exchange_lists(ranks, outgoing)) {
    std::ranges::copy(parcel, arrived.extend(count_of(parcel)));
  }
  std::vector<Record> records;
  for (Index start = 0; start < arrived.size(); start += size_of_record(records.back())) {
    records.push_back(arrived.data() + start);
  }
  unpack_records(records, rows);
}

std::vector<float> RowDealer::bring_back(const std::vector<float>& results, Index width) const {
  const Extent mine = share_.parts().front().mine;
  std::vector<std::span<const float>> outgoing(context_.ranks().size());
  for (int rank = 0; rank < count_of(outgoing) && context_.speaks_for_share(); ++rank) {
    if (const Extent theirs = overlap(mine, brought_by(rank)); theirs.size() > 0) {
      outgoing[rank] = std::span(results).subspan((theirs.begin - mine.begin) * width, theirs.size() * width);
    }
  }
  const std::vector<std::vector<float>> incoming = exchange_lists(context_.ranks(), outgoing);
  std::vector<float> joined;
  for (const std::vector<int>& holders : context_.replicas().holders()) {
    for (const int rank : holders) {
      joined.insert(joined.end(), incoming[rank].begin(), incoming[rank].end());
    }
  }
  return joined;
}

}  // namespace shoal
