#include "shoal/io/events/event_store.h"

#include <xxhash.h>

#include <algorithm>
#include <memory>
#include <numeric>

#include "shoal/comm/lists.h"

namespace shoal {
namespace {

constexpr Index kWordBytes = sizeof(std::int64_t);

Id id_of(const EventStore::User& user) {
  return user.events.user;
}

// XXH3 of a list of words, seeded with that of the list before.
class ChainedHash {
 public:
  ChainedHash() { XXH3_64bits_reset_withSeed(state_.get(), 0); }

  void add(std::int64_t word) { XXH3_64bits_update(state_.get(), &word, sizeof(word)); }

  std::uint64_t end_list() {
    const std::uint64_t hash = XXH3_64bits_digest(state_.get());
    XXH3_64bits_reset_withSeed(state_.get(), hash);
    return hash;
  }

 private:
  std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state_{XXH3_createState(), XXH3_freeState};
};

}  // namespace

EventStore::EventStore(Communicator& ranks, DataCache& cache, Index memory_bytes, Index width)
    : ranks_(ranks), spool_(cache, memory_bytes), width_(width) {}

void EventStore::add_user(Id user, const Events& events, SplitMarks marks) {
  users_.push_back({{user, events_, static_cast<std::int32_t>(events.count), ranks_.rank()}, marks});
  spool_.append(events.all_words());
  events_ += events.count;
  fingerprint_ +=
      XXH3_64bits_withSeed(events.words, events.all_words().size_bytes(), static_cast<std::uint64_t>(user));
}

void EventStore::seal() {
  users_ = gather_lists(ranks_, std::move(users_));
  std::ranges::sort(users_, {}, id_of);
  events_ = sum_over(ranks_, events_);
  spilled_bytes_ = sum_over(ranks_, spool_.spilled_bytes());
  const std::vector<std::uint64_t> fingerprints = all_gather(ranks_, fingerprint_);
  fingerprint_ = std::reduce(fingerprints.begin(), fingerprints.end());
}

std::uint64_t EventStore::chained_fingerprint() const {
  ChainedHash chain;
  for (const User& user : users_) {
    chain.add(id_of(user));
  }
  chain.end_list();
  Index offset = 0;
  chain.add(offset);
  for (const User& user : users_) {
    offset += user.events.count;
    chain.add(offset);
  }
  std::uint64_t hash = chain.end_list();

  constexpr Index kUsersAtOnce = 1024;
  std::vector<std::int64_t> words;
  for (const auto part : {&Events::item, &Events::time}) {
    for (Index first = 0; first < count_of(users_); first += kUsersAtOnce) {
      std::vector<EventRange> ranges;
      for (Index user = first; user < std::min(first + kUsersAtOnce, count_of(users_)); ++user) {
        ranges.push_back(users_[user].events);
      }
      for (const Events& events : fetch(ranges, std::vector<int>(ranges.size(), 0), words)) {
        for (Index event = 0; event < events.count; ++event) {
          chain.add((events.*part)(event));
        }
      }
    }
    hash = chain.end_list();
  }
  ranks_.broadcast(&hash, sizeof(hash), 0);
  return hash;
}

void EventStore::append(const EventRange& range, std::vector<std::int64_t>& words) const {
  words.resize(words.size() + range.count * width_);
  spool_.read(range.first * width_, std::span(words).last(range.count * width_));
}

Events EventStore::read(Id user, std::vector<std::int64_t>& words) const {
  words.clear();
  const auto found = std::ranges::lower_bound(users_, user, {}, id_of);
  if (found != users_.end() && id_of(*found) == user) {
    append(found->events, words);
  }
  return {words.data(), count_of(words) / width_, width_};
}

std::vector<Events> EventStore::fetch(std::span<const EventRange> ranges, std::span<const int> holders,
                                      std::vector<std::int64_t>& words) const {
  return fetch(ranges, holders, Replicas::one_each(ranks_.size()), words);
}

std::vector<Events> EventStore::fetch(std::span<const EventRange> ranges, std::span<const int> holders,
                                      const Replicas& replicas, std::vector<std::int64_t>& words) const {
  const int me = ranks_.rank();
  const int my_share = replicas.share_of_rank[me];
  const bool share_has_others = std::ranges::count(replicas.share_of_rank, my_share) > 1;
  std::vector<Index> starts(ranks_.size() + 1);  // Of the words from each owner.
  for (std::size_t i = 0; i < ranges.size(); ++i) {
    starts[ranges[i].owner + 1] += holders[i] == my_share ? ranges[i].count * width_ : 0;
  }
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  words.resize(starts.back());

  std::vector<Events> mine;
  std::vector<Index> ends = starts;
  std::vector<std::vector<std::int64_t>> outgoing(replicas.shares);
  for (std::size_t i = 0; i < ranges.size(); ++i) {
    const EventRange& range = ranges[i];
    if (holders[i] == my_share) {
      const auto room = std::span(words).subspan(ends[range.owner], range.count * width_);
      ends[range.owner] += count_of(room);
      mine.push_back({room.data(), range.count, width_});
      if (range.owner == me) {
        spool_.read(range.first * width_, room);
      }
    }
    if (range.owner == me && (holders[i] != my_share || share_has_others)) {
      append(range, outgoing[holders[i]]);
    }
  }
  std::vector<Transfer> sends;
  std::vector<Transfer> receives;
  for (int peer = 0; peer < ranks_.size(); ++peer) {
    if (peer != me) {
      std::vector<std::int64_t>& theirs = outgoing[replicas.share_of_rank[peer]];
      sends.push_back({peer, theirs.data(), count_of(theirs) * kWordBytes});
      receives.push_back({peer, words.data() + starts[peer], (ends[peer] - starts[peer]) * kWordBytes});
    }
  }
  ranks_.exchange(sends, receives);
  return mine;
}

}  // namespace shoal
