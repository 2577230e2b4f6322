#include "shoal/framework/host_memory.h"
#include "shoal/framework/launch.h"
#include "shoal/layers/embedding/row_prefetcher.h"

namespace shoal {
namespace {

// Move k exists if arriving_pages[k] is not kNone.
struct Moves {
  RowPrefetcher::Move* list;
  Index count;
  std::int32_t* arriving_pages;
  std::int32_t* leaving_pages;
  RowArrays departures;
};

struct PlanMoves {
  CacheLines cache;
  const std::int32_t* slots;
  std::int32_t page_rows;
  std::int32_t* ticket;
  Moves moves;

  SHOAL_HOST_DEVICE void operator()(Index i) const {
    if (slots[i] == kNone || cache.line_of_slot[slots[i]] != kNone) {
      return;
    }
    const std::int32_t k = take_ticket(ticket);
    const std::int32_t line = k < moves.count ? cache.take_line(true) : kNone;
    if (line != kNone) {
      const std::int32_t leaving = cache.slot_to_save(line);
      moves.list[k] = {slots[i], line, leaving};
      moves.arriving_pages[k] = slots[i] / page_rows;
      moves.leaving_pages[k] = leaving == kNone ? kNone : leaving / page_rows;
    }
  }
};

struct ClearLines {
  CacheLines cache;
  Moves moves;

  SHOAL_HOST_DEVICE void operator()(Index k, Lanes lanes) const {
    if (moves.arriving_pages[k] == kNone) {
      return;
    }
    if (moves.list[k].leaving != kNone) {
      copy_row(moves.departures, k, cache.cached, moves.list[k].line, lanes);
    }
    cache.assign(moves.list[k].line, moves.list[k].arriving, lanes);
  }
};

struct CrossBus {
  CacheLines cache;
  Moves moves;
  const std::int32_t* arriving_order;
  const std::int32_t* leaving_order;

  SHOAL_HOST_DEVICE void operator()(Index mover, Lanes lanes) const {
    for (Index i = mover; i < moves.count && moves.arriving_pages[arriving_order[i]] != kNone;
         i += kRowMovers) {
      if (const std::int32_t k = leaving_order[i]; moves.leaving_pages[k] != kNone) {
        copy_row(cache.home, moves.list[k].leaving, moves.departures, k, lanes);
      }
      const RowPrefetcher::Move move = moves.list[arriving_order[i]];
      copy_row(cache.cached, move.line, cache.home, move.arriving, lanes);
    }
  }
};

}  // namespace

RowPrefetcher::RowPrefetcher(Device& device, const TableSpec& spec)
    : device_(device),
      most_moves_(ceil_div(spec.cache_rows, 4)),
      departures_(device, spec, most_moves_, RowStore::Place::device),
      moves_(device),
      ticket_(device, 1),
      pages_(device),
      by_page_(device) {}

void RowPrefetcher::bring(const CacheLines& cache, const std::int32_t* slots, Index count, Index slot_bound) {
  const Index most = smaller(count, most_moves_);
  departures_.grow(most);
  std::int32_t* pages = pages_.resize(2 * most);
  const Moves moves{moves_.resize(most), most, pages, pages + most, departures_.arrays()};
  const auto page_rows = static_cast<std::int32_t>(ceil_div(kHugePage, cache.home.weights.pitch));
  const Index page_bound = ceil_div(slot_bound, page_rows);
  const std::array<Grouping::List, 2> lists{{{pages, most, page_bound}, {pages + most, most, page_bound}}};
  by_page_.prepare(lists);

  ticket_.fill_bytes(0);
  pages_.fill_bytes(0xff);
  for_each(device_, count, PlanMoves{cache, slots, page_rows, ticket_.data(), moves});
  for_rows(device_, most, ClearLines{cache, moves});
  by_page_.run();
  device_.branch(Stream::bus, [&] {
    for_rows(device_, smaller(most, kRowMovers),
             CrossBus{cache, moves, by_page_.view(0).order, by_page_.view(1).order});
  });
}

}  // namespace shoal
