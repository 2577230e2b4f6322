#include "shoal/engine/driven/table_access.h"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "shoal/comm/lists.h"
#include "shoal/framework/error.h"
#include "shoal/layers/embedding/table_contents.h"

namespace shoal {
namespace {

template <class T>
std::vector<std::vector<T>> trade(Communicator& ranks, const std::vector<std::vector<T>>& outgoing) {
  return exchange_lists(ranks, std::vector<std::span<const T>>(outgoing.begin(), outgoing.end()));
}

// Sends each rank the rows of `values` at its places.
template <class T>
std::vector<std::vector<T>> send(Communicator& ranks, const std::vector<std::vector<Index>>& places,
                                 std::span<const T> values, Index width) {
  std::vector<std::vector<T>> outgoing(places.size());
  for (std::size_t peer = 0; peer < places.size(); ++peer) {
    for (const Index place : places[peer]) {
      const std::span<const T> row = values.subspan(place * width, width);
      outgoing[peer].insert(outgoing[peer].end(), row.begin(), row.end());
    }
  }
  return trade(ranks, outgoing);
}

// The reverse, for the answers.
template <class T>
std::vector<T> bring_back(Communicator& ranks, const std::vector<std::vector<Index>>& places,
                          const std::vector<std::vector<T>>& answers, Index rows, Index width) {
  const std::vector<std::vector<T>> incoming = trade(ranks, answers);
  std::vector<T> values(rows * width);
  for (std::size_t peer = 0; peer < places.size(); ++peer) {
    auto next = incoming[peer].begin();
    for (const Index place : places[peer]) {
      std::copy_n(next, width, values.begin() + place * width);
      next += width;
    }
  }
  return values;
}

HostRows last_of_each(const std::vector<std::vector<Id>>& ids, const std::vector<std::vector<float>>& weights,
                      Index dim) {
  HostRows rows;
  std::unordered_set<Id> taken;
  for (std::size_t peer = ids.size(); peer-- > 0;) {
    for (Index row = count_of(ids[peer]); row-- > 0;) {
      if (taken.insert(ids[peer][row]).second) {
        rows.ids.push_back(ids[peer][row]);
        const auto first = weights[peer].begin() + row * dim;
        rows.weights.insert(rows.weights.end(), first, first + dim);
      }
    }
  }
  return rows;
}

}  // namespace

TableAccess::TableAccess(Embeddings& embeddings, const std::string& name)
    : embeddings_(embeddings), ranks_(embeddings.group().host()), lookup_(embeddings.named(name, "tables")) {}

Index TableAccess::size() const {
  lookup_.table().settle();
  return sum_over(ranks_, lookup_.is_original() ? lookup_.table().ids().size() : 0);
}

std::vector<Id> TableAccess::ids() const {
  Table& table = lookup_.table();
  table.settle();
  std::vector<Id> mine;
  if (const Index rows = table.ids().size(); rows > 0 && lookup_.is_original()) {
    Index cursor = 0;
    std::ranges::transform(table.ids().list(cursor, rows).entries, std::back_inserter(mine), &IdEntry::id);
  }
  std::vector<Id> all = gather_lists(ranks_, std::move(mine));
  std::ranges::sort(all);
  return all;
}

TableAccess::Places TableAccess::places_of(std::span<const Id> ids, bool tells_all_copies) const {
  const Sharding sharding = lookup_.table().spec().sharding;
  const bool is_replicated = sharding == Sharding::replicated;
  Places places(ranks_.size());
  for (Index place = 0; place < count_of(ids); ++place) {
    places[is_replicated ? ranks_.rank() : owner_of(ids[place], ranks_.size(), sharding)].push_back(place);
  }
  return is_replicated && tells_all_copies ? Places(ranks_.size(), places[ranks_.rank()]) : places;
}

TableAccess::Rows TableAccess::read(std::span<const Id> ids) const {
  const Places places = places_of(ids, false);
  const std::vector<std::vector<Id>> asked = send(ranks_, places, ids, 1);
  std::vector<std::vector<float>> weights;
  std::vector<std::vector<std::int64_t>> counts;
  collectively(ranks_, [&] {
    for (const std::vector<Id>& of_one_rank : asked) {
      HostRows rows = read_rows(lookup_.table(), of_one_rank);
      weights.push_back(std::move(rows.weights));
      counts.push_back(std::move(rows.counts));
    }
  });
  return {bring_back(ranks_, places, weights, count_of(ids), dim()),
          bring_back(ranks_, places, counts, count_of(ids), 1)};
}

void TableAccess::write(std::span<const Id> ids, std::span<const float> weights) const {
  collectively(ranks_, [&] {
    const auto odd = std::ranges::find_if(weights, [](float weight) { return !std::isfinite(weight); });
    if (odd != weights.end()) {
      refuse("table '{}': the row for id {} is not finite", lookup_.table().spec().name,
             ids[(odd - weights.begin()) / dim()]);
    }
  });
  const Places places = places_of(ids, true);
  const std::vector<std::vector<Id>> my_ids = send(ranks_, places, ids, 1);
  const std::vector<std::vector<float>> my_weights = send(ranks_, places, weights, dim());
  collectively(ranks_, [&] {
    const HostRows rows = last_of_each(my_ids, my_weights, dim());
    embeddings_.shards().note_added_rows(lookup_.table());
    write_weights(lookup_.table(), rows.ids, rows.weights);
  });
}

}  // namespace shoal
