#include "shoal/engine/doctor/speed_trials.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <chrono>

#include "shoal/framework/array.h"

namespace shoal::doctor {
namespace {

constexpr double kSecondsOfABatch = 0.01;
constexpr double kMostRepeats = 200;

// Large enough to fill the link.
Index message_bytes(const Fabric& fabric) {
  return Index{fabric.memory.is_cuda() ? 32 : 4} << 20;
}

struct Buffers {
  // Zeros stay zeros however often they are summed.
  Buffers(Device& memory, Index bytes) : out(memory, bytes), in(memory, bytes) {
    out.fill_bytes(0);
    in.fill_bytes(0);
  }

  Array<std::byte> out;
  Array<std::byte> in;
};

// The median of a few batches. `slowest_of` gives all that take part the same time, and so the same number of
// repeats.
double seconds_for(const Fabric& fabric, const std::function<void()>& operation,
                   const std::function<double(double)>& slowest_of) {
  const auto time_batch = [&](int repeats) {
    const auto start = std::chrono::steady_clock::now();
    for (int repeat = 0; repeat < repeats; ++repeat) {
      operation();
    }
    fabric.finish();
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    return slowest_of(std::max(elapsed.count(), 1e-9) / repeats);
  };
  // The first call may have to connect.
  time_batch(1);
  const auto repeats = static_cast<int>(std::clamp(kSecondsOfABatch / time_batch(1), 1.0, kMostRepeats));
  std::array seconds{time_batch(repeats), time_batch(repeats), time_batch(repeats)};
  std::ranges::sort(seconds);
  return seconds[1];
}

void swap_with(Communicator& ranks, int peer, void* out, void* in, Index bytes) {
  ranks.exchange(std::array{Transfer{peer, out, bytes}}, std::array{Transfer{peer, in, bytes}});
}

Link time_link(const Fabric& fabric, int peer, const Buffers& buffers) {
  const auto slowest_of_pair = [&](double mine) {
    double theirs = 0;
    swap_with(fabric.hosts, peer, &mine, &theirs, sizeof(double));
    return std::max(mine, theirs);
  };
  const auto ping_pong = [&] {
    const std::array word{Transfer{peer, buffers.in.data(), 8}};
    if (fabric.messages.rank() < peer) {
      fabric.messages.exchange(word, {});
      fabric.messages.exchange({}, word);
    } else {
      fabric.messages.exchange({}, word);
      fabric.messages.exchange(word, {});
    }
  };
  const Index bytes = buffers.out.bytes();
  const auto swap_buffers = [&] {
    swap_with(fabric.messages, peer, buffers.out.data(), buffers.in.data(), bytes);
  };
  return {peer, seconds_for(fabric, ping_pong, slowest_of_pair) / 2,
          static_cast<double>(bytes) / seconds_for(fabric, swap_buffers, slowest_of_pair)};
}

}  // namespace

int count_rounds(int ranks) {
  return ranks % 2 == 0 ? ranks - 1 : ranks;
}

// An odd number of ranks sit in a circle and pair off across an axis that turns. The one on the axis meets
// the rank that is left over, if there is one.
std::optional<int> partner_in_round(int rank, int ranks, int round) {
  const int seats = count_rounds(ranks);
  if (rank == seats) {
    return round;
  }
  if (rank == round) {
    return seats < ranks ? std::optional(seats) : std::nullopt;
  }
  return (2 * round - rank + seats) % seats;
}

std::vector<Link> time_links(const Fabric& fabric) {
  const Buffers buffers(fabric.memory, message_bytes(fabric));
  const int ranks = fabric.hosts.size();
  std::vector<Link> links;
  for (int round = 0; round < count_rounds(ranks); ++round) {
    barrier(fabric.hosts);
    if (const std::optional<int> peer = partner_in_round(fabric.hosts.rank(), ranks, round)) {
      links.push_back(time_link(fabric, *peer, buffers));
    }
  }
  return links;
}

Finding time_collectives(const Fabric& fabric) {
  const Index ranks = fabric.hosts.size();
  const Index bytes_each = round_up(4 * message_bytes(fabric) / ranks, 16);
  const Index bytes = bytes_each * ranks;
  const Buffers buffers(fabric.memory, bytes);
  const auto slowest_of_all = [&](double seconds) {
    fabric.hosts.all_reduce(&seconds, 1, DType::f64, Reduction::max);
    return seconds;
  };
  const auto reduce = [&] {
    fabric.messages.all_reduce(buffers.out.data(), bytes / size_of(DType::f32), DType::f32, Reduction::sum);
  };
  const auto exchange = [&] {
    all_to_all(fabric.messages, buffers.out.data(), buffers.in.data(), bytes_each);
  };

  const double gigabytes_to_others = static_cast<double>(bytes - bytes_each) / 1e9;
  const double reduce_rate = 2 * gigabytes_to_others / seconds_for(fabric, reduce, slowest_of_all);
  const double exchange_rate = gigabytes_to_others / seconds_for(fabric, exchange, slowest_of_all);
  return {Status::ok,
          fabric.name + ".collectives",
          fmt::format("bus bandwidth on {}: all-reduce {:.3g} GB/s, all-to-all {:.3g} GB/s",
                      describe_bytes(bytes), reduce_rate, exchange_rate),
          "",
          {{"all_reduce_gb_per_s", reduce_rate}, {"all_to_all_gb_per_s", exchange_rate}}};
}

}  // namespace shoal::doctor
