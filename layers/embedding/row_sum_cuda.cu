// A pyramid of sums. Aligned chunks of the order that lie within one key are summed first, then aligned runs
// of such chunks. A key's team of lanes adds up what remains, and updates the row from its registers.
#include <bit>

#include "shoal/framework/launch_parts.h"
#include "shoal/layers/embedding/row_terms_cuda.h"

namespace shoal::detail {
namespace {

using Method = Updater::Method;

template <int kCount, class T, bool kRuns>
struct SumSpans : Summation<kCount, T> {
  static constexpr int kSpan = kRuns ? kChunk * kRun : kChunk;
  static constexpr int kResidentThreads = kRuns ? 512 : 1024;

  __device__ void operator()(Index warp, Lanes lanes) const {
    const Team team(this->team_bits, lanes.lane);
    const auto span = static_cast<int>(warp * this->teams() + team.number);
    const Grouping::View& groups = this->job.groups;
    if (span >= groups.positions / kSpan || !groups.is_one_key(span * kSpan, (span + 1) * kSpan)) {
      return;
    }
    for (int piece = team.member; piece < this->pieces; piece += team.size) {
      Piece<kCount> sum;
      if constexpr (kRuns) {
        this->template add_partials<16>(sum, span * kRun, (span + 1) * kRun, piece);
      } else {
        this->template add_terms<8>(sum, span * kChunk, (span + 1) * kChunk, piece);
      }
      sum.template store_as<float>(this->partial(kRuns ? this->chunks() + span : span), piece);
    }
  }
};

template <int kCount, class T>
struct SumKeys : Summation<kCount, T> {
  using Base = Summation<kCount, T>;
  using Base::job;
  using Base::pieces;
  using Sum = Piece<kCount>;

  static constexpr int kFewestKeys = 8;  // Of a warp.
  static constexpr int kFewTerms = 32 / kFewestKeys;

  struct Key {
    std::int32_t number;
    std::int32_t row;
    Segments::Range range;
  };

  __device__ Key key_at(int number) const {
    return {number, job.places != nullptr ? job.places[number] : 0, job.groups.ranges[number]};
  }

  __host__ __device__ int keys_per_warp() const { return larger(int{kFewestKeys}, this->teams()); }

  __device__ Sum sum_of(int key, Segments::Range range, const Term* known, int piece) const {
    Sum sum;
    if (job.base != nullptr) {
      sum = Sum::of(Sum::template fetch<float>(job.base + Index{key} * job.terms.width, piece));
    }
    const int first_chunk = (range.begin + kChunk - 1) / kChunk;
    const int end_chunk = range.end / kChunk;
    const bool has_chunks = first_chunk < end_chunk;
    this->template add_terms<kFewTerms>(sum, range.begin, has_chunks ? first_chunk * kChunk : range.end,
                                        piece, known);
    if (!has_chunks) {
      return sum;
    }
    this->template add_terms<kFewTerms>(sum, end_chunk * kChunk, range.end, piece);
    const int first_run = (first_chunk + kRun - 1) / kRun;
    const int end_run = end_chunk / kRun;
    const bool has_runs = first_run < end_run;
    this->template add_partials<4>(sum, first_chunk, has_runs ? first_run * kRun : end_chunk, piece);
    if (has_runs) {
      this->template add_partials<4>(sum, end_run * kRun, end_chunk, piece);
      this->template add_partials<4>(sum, this->chunks() + first_run, this->chunks() + end_run, piece);
    }
    return sum;
  }

  __device__ float squares_of(const Sum& gradient, const Sum& weights) const {
    float squares = 0;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const float direction = job.update.updater.decayed(gradient.values[i], weights.values[i]);
      squares += direction * direction;
    }
    return squares;
  }

  __device__ void update(int key, std::int32_t row, int piece, const Sum& gradient, Sum weights,
                         float row_sum) const {
    const RowArrays& arrays = job.update.arrays;
    const StepCoefficients step = *job.update.coefficients;
    job.update.updater.with_method([&](auto method) {
      constexpr Method kMethod = decltype(method)::value;
      constexpr int kStates = Updater::element_states(kMethod);
      const Index offset = arrays.state_offset(row);
      Sum first = kStates > 0 ? Sum::of(Sum::template fetch<float>(arrays.first + offset, piece)) : Sum();
      Sum second = kStates > 1 ? Sum::of(Sum::template fetch<float>(arrays.second + offset, piece)) : Sum();
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        first.values[i] = kStates > 0 ? first.values[i] : row_sum;
        weights.values[i] = job.update.updater.template apply<kMethod>(
            step, gradient.values[i], weights.values[i], first.values[i], second.values[i]);
      }
      if constexpr (kStates > 0) {
        first.template store_as<float>(arrays.first + offset, piece);
      }
      if constexpr (kStates > 1) {
        second.template store_as<float>(arrays.second + offset, piece);
      }
    });
    if (!arrays.weights.bf16) {
      weights.template store_as<float>(arrays.weights.at(row), piece);
      return;
    }
    const RowRounding rounding = job.update.rounding_of(key);
    Packet<std::uint16_t, kCount> rounded;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      rounding.store(weights.values[i], piece * kCount + i, rounded.elements[i]);
    }
    reinterpret_cast<Packet<std::uint16_t, kCount>*>(arrays.weights.at(row))[piece] = rounded;
  }

  // Starts a row on its way while its gradient is summed, at no cost in registers.
  __device__ void prefetch(std::int32_t row, int piece) const {
    const auto start = [](const void* address) {
      asm volatile("prefetch.global.L2 [%0];" : : "l"(address));
    };
    const RowArrays& arrays = job.update.arrays;
    start(arrays.weights.at(row) + piece * kCount * (arrays.weights.bf16 ? 2 : 4));
    const int states = Updater::element_states(job.update.updater.method());
    if (states > 0) {
      start(arrays.first + arrays.state_offset(row) + piece * kCount);
    }
    if (states > 1) {
      start(arrays.second + arrays.state_offset(row) + piece * kCount);
    }
  }

  __device__ void finish(const Key found, const Term* known, const Team& team) const {
    const auto [key, row, range] = found;
    const bool updates = job.update.present();
    if (row == kNone) {
      for (int piece = team.member; !updates && piece < pieces; piece += team.size) {
        Sum().stream_to(job.out, key, piece);
      }
      return;
    }
    // Row-wise Adagrad needs the whole row before it changes any of it. Only a row too wide for the team's
    // registers is summed again.
    bool measures = updates && job.update.updater.method() == Method::rowwise_adagrad;
    bool sums = true;
    float row_sum = 0;
    Sum weights;
    Sum gradient;
    for (;; measures = false, sums = pieces > team.size) {
      float squares = 0;
      for (int piece = team.member; piece < pieces; piece += team.size) {
        if (sums) {
          if (updates) {
            prefetch(row, piece);
          }
          gradient = sum_of(key, range, known, piece);
          weights = updates ? Sum::load(job.update.arrays.weights, row, piece) : Sum();
        }
        if (measures) {
          squares += squares_of(gradient, weights);
        } else if (updates) {
          update(key, row, piece, gradient, weights, row_sum);
        } else {
          gradient.stream_to(job.out, key, piece);
        }
      }
      if (!measures) {
        return;
      }
      const float before = job.update.arrays.first[row];
      row_sum = before + team.sum(squares) / static_cast<float>(job.terms.width);
      __syncwarp(team.lanes);
      if (team.member == 0) {
        job.update.arrays.first[row] = row_sum;
      }
    }
  }

  // Hot ids tend to have low numbers, so a warp takes keys that lie far apart.
  __device__ void operator()(Index warp, Lanes lanes) const {
    const int live = *job.live;
    const int warps = (live + keys_per_warp() - 1) / keys_per_warp();
    if (warp >= warps) {
      return;
    }
    const Team team(this->team_bits, lanes.lane);
    // A team that has several keys would wait three times for each: for its range, its terms and their rows.
    // So the warp looks up all keys and their first terms at once. Most have no others.
    __shared__ Key all_keys[kBlockThreads / 32][kFewestKeys];
    __shared__ Term all_terms[kBlockThreads / 32][32];
    Key* keys = all_keys[threadIdx.x / 32];
    Term* terms = all_terms[threadIdx.x / 32];
    const auto number_of = [&](int turn) {
      return static_cast<int>(warp) + turn * warps;
    };
    const bool looks_ahead = this->teams() < kFewestKeys;
    if (looks_ahead && number_of(lanes.lane / kFewTerms) < live) {
      const Key key = key_at(number_of(lanes.lane / kFewTerms));
      const int place = key.range.begin + lanes.lane % kFewTerms;
      terms[lanes.lane] = place < key.range.end ? job.term(job.groups.order[place]) : Term{};
      keys[lanes.lane / kFewTerms] = key;
    }
    lanes.meet();
    for (int turn = team.number; number_of(turn) < live; turn += this->teams()) {
      finish(looks_ahead ? keys[turn] : key_at(number_of(turn)),
             looks_ahead ? terms + turn * kFewTerms : nullptr, team);
    }
  }
};

Index partial_floats(const RowSum& job) {
  const Index chunks = job.groups.positions / kChunk;
  return round_up((chunks + chunks / kRun) * job.terms.width, 4);
}

template <int kCount, class T>
void launch(Device& device, std::span<const RowSum> sums, float* partials) {
  Parts<SumSpans<kCount, T, false>> chunks;
  Parts<SumSpans<kCount, T, true>> runs;
  Parts<SumKeys<kCount, T>> keys;
  for (const RowSum& job : sums) {
    const int count = job.terms.divides_by(4) && (!job.out.present() || job.out.divides_by(4)) ? 4 : 1;
    if (count == kCount && job.terms.bf16 == (sizeof(T) == 2)) {
      const int pieces = job.terms.width / kCount;
      const auto team_bits = static_cast<int>(std::bit_width(static_cast<unsigned>(smaller(pieces, 32) - 1)));
      const SumKeys<kCount, T> summation{{job, partials, pieces, team_bits}};
      chunks.add(ceil_div(summation.chunks(), summation.teams()), {summation});
      runs.add(ceil_div(summation.chunks() / kRun, summation.teams()), {summation});
      keys.add(ceil_div(job.capacity, summation.keys_per_warp()), summation);
    }
    partials += partial_floats(job);
  }
  launch_parts<32>(device, chunks);
  launch_parts<32>(device, runs);
  launch_parts<32>(device, keys);
}

}  // namespace

void sum_rows_cuda(Device& device, std::span<const RowSum> sums) {
  Index floats = 0;
  for (const RowSum& job : sums) {
    floats += partial_floats(job);
  }
  auto* partials = static_cast<float*>(device.workspace(floats * Index{sizeof(float)}));
  for_each_build([&](auto count, auto element) {
    launch<decltype(count)::value, decltype(element)>(device, sums, partials);
  });
}

}  // namespace shoal::detail
