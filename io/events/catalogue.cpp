#include "shoal/io/events/catalogue.h"

#include <algorithm>
#include <utility>

#include "shoal/comm/lists.h"
#include "shoal/framework/random.h"

namespace shoal {

std::size_t ItemCounter::home_of(Id item) const {
  return mix64(static_cast<std::uint64_t>(item)) & (slots_.size() - 1);
}

ItemCounter::Tally& ItemCounter::slot_of(Id item) {
  std::size_t place = home_of(item);
  while (slots_[place].count >= 0 && slots_[place].item != item) {
    place = (place + 1) & (slots_.size() - 1);
  }
  return slots_[place];
}

void ItemCounter::add(Id item, Index count) {
  __builtin_prefetch(&slots_[home_of(item)]);
  enter(std::exchange(waiting_[added_++ % waiting_.size()], {item, count}));
}

void ItemCounter::enter(const Tally& addition) {
  if (addition.count < 0) {
    return;
  }
  Tally& slot = slot_of(addition.item);
  if (slot.count >= 0) {
    slot.count += addition.count;
    return;
  }
  slot = addition;
  if (4 * ++used_ > 3 * slots_.size()) {
    for (const Tally& tally : std::exchange(slots_, std::vector<Tally>(2 * slots_.size()))) {
      if (tally.count >= 0) {
        slot_of(tally.item) = tally;
      }
    }
  }
}

std::vector<ItemCounter::Tally> ItemCounter::take_tallies() {
  for (const Tally& addition : waiting_) {
    enter(addition);
  }
  std::vector<Tally> tallies = std::exchange(*this, {}).slots_;
  std::erase_if(tallies, [](const Tally& tally) { return tally.count < 0; });
  return tallies;
}

Catalogue ItemCounter::finish(Communicator& ranks) && {
  if (ranks.size() > 1) {
    // Each item is summed on one rank, so that none is gathered twice.
    std::vector<std::vector<Tally>> lists(ranks.size());
    for (const Tally& tally : take_tallies()) {
      lists[RandomKey(0).below(tally.item, ranks.size())].push_back(tally);
    }
    lists = exchange_lists<Tally>(ranks, {lists.begin(), lists.end()});
    for (const std::vector<Tally>& list : lists) {
      for (const Tally& tally : list) {
        add(tally.item, tally.count);
      }
    }
  }
  std::vector<Tally> all = gather_lists(ranks, take_tallies());
  std::ranges::sort(all, {}, &Tally::item);
  Index total = 0;
  for (const Tally& tally : all) {
    total += tally.count;
  }
  const auto events = static_cast<double>(std::max<Index>(total, 1));
  Catalogue catalogue;
  catalogue.items.reserve(all.size());
  catalogue.shares.reserve(all.size());
  for (const Tally& tally : all) {
    catalogue.items.push_back(tally.item);
    catalogue.shares.push_back(static_cast<float>(static_cast<double>(tally.count) / events));
  }
  return catalogue;
}

}  // namespace shoal
