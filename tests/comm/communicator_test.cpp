#include "shoal/comm/communicator.h"

#include <gmock/gmock.h>

#include <array>
#include <deque>
#include <numeric>

#include "shoal/comm/mpi_communicator.h"
#include "shoal/framework/error.h"
#include "shoal/framework/random.h"
#include "support/world.h"

namespace shoal {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using Bytes = std::vector<std::uint8_t>;

// Not a multiple of any wide element, and far below the larger messages here.
constexpr Index kTinyPiece = 21;
constexpr std::array<Index, 6> kLengths = {0, 1, 5, kTinyPiece, kTinyPiece + 1, 1000};

Bytes message(RandomKey key, Index length) {
  Bytes bytes(length);
  for (Index i = 0; i < length; ++i) {
    bytes[i] = static_cast<std::uint8_t>(key.bits64(i));
  }
  return bytes;
}

// Small whole numbers, whose sums are exact in every type and order.
template <class T>
std::vector<T> terms(int rank, Index count) {
  std::vector<T> values(count);
  for (Index i = 0; i < count; ++i) {
    const Index lowest = std::is_signed_v<T> ? -10 : 0;
    values[i] = static_cast<T>(lowest + RandomKey(1).with(rank).with(count).below(i, 20));
  }
  return values;
}

template <class T>
std::vector<T> reduced(const std::vector<int>& ranks, Index count, Reduction reduction) {
  std::vector<T> result = terms<T>(ranks[0], count);
  for (std::size_t next = 1; next < ranks.size(); ++next) {
    const std::vector<T> values = terms<T>(ranks[next], count);
    for (Index i = 0; i < count; ++i) {
      if (reduction == Reduction::sum) {
        result[i] += values[i];
      } else {
        result[i] =
            reduction == Reduction::max ? std::max(result[i], values[i]) : std::min(result[i], values[i]);
      }
    }
  }
  return result;
}

// The parameter is the size of the pieces that messages are cut into. Without a launcher, the tests run on
// the solo communicator.
class DistributedCommunicator : public ::testing::TestWithParam<Index> {
 protected:
  DistributedCommunicator() { std::iota(all_ranks_.begin(), all_ranks_.end(), 0); }

  template <class T>
  void check_all_reduce(DType type) {
    for (const Reduction reduction : {Reduction::sum, Reduction::max, Reduction::min}) {
      for (const Index count : kLengths) {
        std::vector<T> values = terms<T>(rank_, count);
        group_->all_reduce(values.data(), count, type, reduction);
        EXPECT_EQ(values, reduced<T>(all_ranks_, count, reduction));
      }
    }
  }

  // Each rank sends each rank, itself included, `messages` messages of `length(from, to, number)` bytes.
  void check_exchange(int messages, const std::function<Index(int, int, int)>& length) {
    const auto letter = [&](int from, int to, int number) {
      return message(RandomKey(2).with(from).with(to).with(number), length(from, to, number));
    };
    std::deque<Bytes> outgoing;
    std::deque<Bytes> incoming;
    std::deque<Bytes> expected;
    std::vector<Transfer> sends;
    std::vector<Transfer> receives;
    for (int number = 0; number < messages; ++number) {
      for (const int peer : all_ranks_) {
        outgoing.push_back(letter(rank_, peer, number));
        expected.push_back(letter(peer, rank_, number));
        incoming.emplace_back(expected.back().size());
        sends.push_back({peer, outgoing.back().data(), count_of(outgoing.back())});
        receives.push_back({peer, incoming.back().data(), count_of(incoming.back())});
      }
    }
    group_->exchange(sends, receives);
    EXPECT_EQ(incoming, expected);
  }

  std::unique_ptr<Communicator> group_ =
      testing::world().launched() ? make_mpi_world(GetParam()) : make_solo_communicator();
  int rank_ = group_->rank();
  int size_ = group_->size();
  std::vector<int> all_ranks_ = std::vector<int>(size_);
};

INSTANTIATE_TEST_SUITE_P(PieceBytes, DistributedCommunicator, ::testing::Values(kMpiPieceBytes, kTinyPiece),
                         ::testing::PrintToStringParamName());

TEST_P(DistributedCommunicator, AllReducesEveryTypeInEveryWay) {
  check_all_reduce<float>(DType::f32);
  check_all_reduce<double>(DType::f64);
  check_all_reduce<std::int32_t>(DType::i32);
  check_all_reduce<std::int64_t>(DType::i64);
  check_all_reduce<std::uint8_t>(DType::u8);
}

TEST_P(DistributedCommunicator, AllGathersInRankOrder) {
  EXPECT_EQ(all_gather(*group_, rank_), all_ranks_);
  for (const Index length : kLengths) {
    Bytes expected;
    for (const int rank : all_ranks_) {
      const Bytes piece = message(RandomKey(rank), length);
      expected.insert(expected.end(), piece.begin(), piece.end());
    }
    Bytes all(expected.size());
    group_->all_gather(message(RandomKey(rank_), length).data(), all.data(), length);
    EXPECT_EQ(all, expected);
  }
}

TEST_P(DistributedCommunicator, BroadcastsFromEveryRoot) {
  for (const int root : all_ranks_) {
    for (const Index length : kLengths) {
      Bytes bytes = message(RandomKey(rank_), length);
      group_->broadcast(bytes.data(), length, root);
      EXPECT_EQ(bytes, message(RandomKey(root), length));
    }
  }
}

TEST_P(DistributedCommunicator, BroadcastsTextOfAnyLength) {
  const auto text_of = [](int rank) {
    return std::string(30UL * rank, static_cast<char>('a' + rank));
  };
  for (const int root : all_ranks_) {
    std::string text = text_of(rank_);
    broadcast(*group_, text, root);
    EXPECT_EQ(text, text_of(root));
  }
}

TEST_P(DistributedCommunicator, ExchangesUnevenMessagesThatMatchInOrder) {
  check_exchange(6, [](int from, int to, int number) {
    return kLengths[RandomKey(3).with(from).with(to).below(number, count_of(kLengths))];
  });
}

TEST_P(DistributedCommunicator, ExchangesWhenSomeOrAllRanksHaveNothing) {
  check_exchange(0, [](int, int, int) { return 1; });
  check_exchange(2, [](int, int, int) { return 0; });
  check_exchange(2, [](int from, int to, int) { return from == 0 || to == 0 ? 0 : 50; });
}

TEST_P(DistributedCommunicator, ExchangesMessagesTooLargeToBeBuffered) {
  const Index length = GetParam() == kTinyPiece ? 5'000 : 300'000;
  check_exchange(1, [&](int from, int to, int) { return length + from + 2L * to; });
}

TEST_P(DistributedCommunicator, AnEmptyMessageNeedsNoPartner) {
  int received = -1;
  const int next = (rank_ + 1) % size_;
  const int previous = (rank_ + size_ - 1) % size_;
  const std::vector<Transfer> sends = {{next, nullptr, 0}, {next, &rank_, sizeof(int)}};
  const std::vector<Transfer> receives = {{previous, &received, sizeof(int)}};
  group_->exchange(sends, receives);
  EXPECT_EQ(received, previous);
}

TEST_P(DistributedCommunicator, SharesOfASumAreGatheredInPlace) {
  for (const Index share : kLengths) {
    const Index count = share * group_->size();
    std::vector<float> mine = terms<float>(rank_, count);
    group_->start_sum(mine.data(), count, SumFor::shares);
    group_->finish_sums();
    group_->all_gather(mine.data() + rank_ * share, mine.data(), share * Index{sizeof(float)});
    EXPECT_EQ(mine, reduced<float>(all_ranks_, count, Reduction::sum));
  }
}

TEST_P(DistributedCommunicator, SumsRunBesideOtherCollectives) {
  for (int round = 0; round < 2; ++round) {
    group_->advance();
    group_->finish_sums();
    std::deque<std::vector<float>> buckets;
    for (const Index count : kLengths) {
      group_->start_sum(buckets.emplace_back(terms<float>(rank_, count)).data(), count, SumFor::all);
      if (rank_ % 2 == round) {
        group_->advance();
      }
      check_exchange(1, [](int, int, int) { return 30; });
      barrier(*group_);
    }
    group_->finish_sums();
    for (const std::vector<float>& bucket : buckets) {
      EXPECT_EQ(bucket, reduced<float>(all_ranks_, count_of(bucket), Reduction::sum));
    }
  }
}

TEST_P(DistributedCommunicator, SplitsByColourAndOrdersByPosition) {
  std::vector<int> members;
  for (int rank = size_ - 1; rank >= 0; --rank) {
    if (rank % 2 == rank_ % 2) {
      members.push_back(rank);
    }
  }
  const std::unique_ptr<Communicator> half = group_->split(rank_ % 2, size_ - rank_);
  EXPECT_EQ(all_gather(*half, rank_), members);
  EXPECT_EQ(members.at(half->rank()), rank_);

  // The two groups make different calls at once.
  const Index count = 100 + rank_ % 2;
  std::vector<double> values = terms<double>(rank_, count);
  half->all_reduce(values.data(), count, DType::f64, Reduction::sum);
  EXPECT_EQ(values, reduced<double>(members, count, Reduction::sum));
  EXPECT_THAT(all_gather(*half->split(half->rank(), 0), rank_), ElementsAre(rank_));
}

TEST(DistributedErrors, AFailureOnTheLastRankIsThrownOnEveryRank) {
  Communicator& all = testing::world().all();
  const auto run = [&] {
    collectively(all, [&] { require(all.rank() != all.size() - 1, "bad row"); });
  };
  EXPECT_THAT(run, ThrowsMessage<InputError>(HasSubstr("bad row")));
}

TEST(DistributedErrors, TheLowestFailingRankDecidesTheMessageAndItsKind) {
  Communicator& all = testing::world().all();
  const int lowest = all.size() / 2;
  try {
    collectively(all, [&] {
      ensure(all.rank() != lowest, "disk full");
      require(all.rank() < lowest, "bad row");
    });
    ADD_FAILURE() << "nothing was thrown";
  } catch (const Error& error) {
    EXPECT_EQ(dynamic_cast<const InputError*>(&error), nullptr);
    EXPECT_EQ(error.what(), lowest == 0 ? "disk full" : fmt::format("rank {}: disk full", lowest));
  }
}

TEST(DistributedErrors, WorkThatSucceedsRunsOnce) {
  int runs = 0;
  collectively(testing::world().all(), [&] { ++runs; });
  EXPECT_EQ(runs, 1);
}

}  // namespace
}  // namespace shoal
