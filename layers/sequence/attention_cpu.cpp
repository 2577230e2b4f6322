// A thread takes one head of one sequence, and goes through it in blocks of queries: small matrix products
// up to the diagonal, with a vector loop over each row of scores between them.
#include <algorithm>

#include "shoal/framework/gemm.h"
#include "shoal/framework/parallel.h"
#include "shoal/layers/sequence/attention.h"
#include "shoal/layers/sequence/time_buckets.h"

namespace shoal::detail {
namespace {

constexpr Index kBlock = 48;

// One head of one sequence, and the memory of the thread that works on it.
struct Task {
  Index number, head, begin, length;
  Tensor dots, d_weights;  // [kBlock, longest]
  float* spare;            // For the weighting.

  Tensor rows(const Heads& heads, Index first, Index count) const { return heads[head].slice(begin + first, count); }
};

Index spare_floats(Index longest) {
  return 3 * padded(longest) + 4 * padded(BiasedSilu::kTimeBuckets);
}

// Rows are computed in whole vectors, and what lies beyond the diagonal is cleared afterwards.
template <class Weighting>
class RowKernel;

template <>
class RowKernel<BiasedSilu> {
 public:
  RowKernel(const BiasedSilu& weighting, const Task& task)
      : weighting_(weighting),
        task_(task),
        scores_(task.spare),
        buckets_(reinterpret_cast<std::int32_t*>(task.spare + task.dots.stride)),
        d_position_(task.spare + 2 * task.dots.stride),
        d_time_(task.spare + 3 * task.dots.stride) {
    std::fill(task.spare, d_time_ + kHistograms * kHistogramSize, 0.0F);
  }

  void weigh(Index i, float* row) {
    find_scores(i, row);
#pragma omp simd
    for (Index j = 0; j < padded(i + 1); ++j) {
      row[j] = weighting_.weight_of(scores_[j]);
    }
  }

  void slopes(Index i, float* row, float* d_row) {
    find_scores(i, row);
#pragma omp simd
    for (Index j = 0; j < padded(i + 1); ++j) {
      const Slope slope = weighting_.slope_of(scores_[j], d_row[j]);
      row[j] = slope.weight;
      d_row[j] = slope.d_dot;
    }
    float* d_position = d_position_ + task_.length - 1 - i;
    for (Index j = 0; j <= i; ++j) {
      d_position[j] += d_row[j];
    }
    // Neighbours mostly share a bucket, and would wait for each other's additions in one histogram.
    for (Index j = 0; j <= i; ++j) {
      d_time_[j % kHistograms * kHistogramSize + buckets_[j]] += d_row[j];
    }
  }

  void finish_backward() const {
    ExactSum* by_position = weighting_.position_sums(task_.number) + weighting_.max_length - task_.length;
    for (Index offset = 0; offset < task_.length; ++offset) {
      by_position[offset].add(d_position_[offset]);
    }
    for (Index bucket = 0; bucket < BiasedSilu::kTimeBuckets; ++bucket) {
      float total = 0;
      for (Index histogram = 0; histogram < kHistograms; ++histogram) {
        total += d_time_[histogram * kHistogramSize + bucket];
      }
      weighting_.time_sums(task_.number)[bucket].add(total);
    }
  }

 private:
  static constexpr Index kHistograms = 4;
  static constexpr Index kHistogramSize = padded(BiasedSilu::kTimeBuckets);

  void find_scores(Index i, const float* dots) {
    const std::int64_t now = weighting_.next_times[task_.begin + i];
    const std::int64_t* times = weighting_.times + task_.begin;
    const float* position_bias = weighting_.position_bias + weighting_.max_length - 1 - i;
    for (Index j = 0; j <= i; ++j) {
      buckets_[j] = bucket_of_(BiasedSilu::gap(now, times[j]));
      scores_[j] = dots[j] + (position_bias[j] + weighting_.time_bias[buckets_[j]]);
    }
  }

  const BiasedSilu weighting_;
  const Task task_;
  const TimeBuckets& bucket_of_ = TimeBuckets::get();
  float* scores_;
  std::int32_t* buckets_;
  float* d_position_;
  float* d_time_;
};

template <>
class RowKernel<CausalSoftmax> {
 public:
  RowKernel(const CausalSoftmax& softmax, const Task& task) : softmax_(softmax), task_(task) {}

  void weigh(Index i, float* row) const {
    float top = row[0];
#pragma omp simd reduction(max : top)
    for (Index j = 0; j <= i; ++j) {
      top = larger(top, row[j]);
    }
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (Index j = 0; j <= i; ++j) {
      sum += exponential(softmax_.scale * (row[j] - top));
    }
    softmax_.log_sums.set(task_.begin + i, task_.head, softmax_.scale * top + logf(sum));
    const CausalSoftmax::Query query = softmax_.query(task_.begin + i, task_.head);
#pragma omp simd
    for (std::int32_t j = 0; j <= static_cast<std::int32_t>(i); ++j) {
      row[j] = softmax_.weight(query, {j}, row[j]);
    }
  }

  void slopes(Index i, float* row, float* d_row) const {
    const CausalSoftmax::Query query = softmax_.query(task_.begin + i, task_.head);
#pragma omp simd
    for (std::int32_t j = 0; j <= static_cast<std::int32_t>(i); ++j) {
      const Slope slope = softmax_.slope(query, {j}, row[j], d_row[j]);
      row[j] = slope.weight;
      d_row[j] = slope.d_dot;
    }
  }

  void finish_backward() const {}

 private:
  const CausalSoftmax softmax_;
  const Task task_;
};

void clear_past_diagonal(const Tensor& scores, Index r, Index i) {
  std::fill(scores.row<float>(r) + i + 1, scores.row<float>(r) + scores.cols, 0.0F);
}

void clear(const Tensor& x) {
  for (Index r = 0; r < x.rows; ++r) {
    std::fill_n(x.row<float>(r), x.cols, 0.0F);
  }
}

void clear_padding(const AttentionInputs& in, const Heads& result) {
  const Index live = in.jagged.offsets[in.jagged.samples];
  for (Index head = 0; head < in.heads; ++head) {
    clear(result[head].slice(live, in.jagged.tokens - live));
  }
}

template <class Body>
void for_each_task(Device& device, const AttentionInputs& in, const Body& body) {
  const Index stride = padded(in.jagged.longest);
  const Index floats = round_up(2 * kBlock * stride + spare_floats(in.jagged.longest), 16);
  auto* memory = static_cast<float*>(device.workspace(device.threads() * floats * Index{sizeof(float)}));
  // Whole vectors read a little beyond what was written, which must not be slow subnormal garbage.
  device.fill(memory, 0, device.threads() * floats * Index{sizeof(float)});
  parallel_ranges(device, in.jagged.samples * in.heads, 1, [=](Index number, Index /*end*/) {
    const std::int32_t* offsets = in.jagged.offsets + number / in.heads;
    float* mine = memory + thread_number() * floats;
    body(Task{number, number % in.heads, offsets[0], offsets[1] - offsets[0], Tensor{mine, kBlock, stride, stride},
              Tensor{mine + kBlock * stride, kBlock, stride, stride}, mine + 2 * kBlock * stride});
  });
}

}  // namespace

template <class Weighting>
void attend_cpu(Device& device, const AttentionInputs& inputs, const Weighting& weighting, const Heads& out) {
  clear_padding(inputs, out);
  for_each_task(device, inputs, [&](const Task& task) {
    RowKernel<Weighting> kernel(weighting, task);
    for (Index first = 0; first < task.length; first += kBlock) {
      const Index queries = std::min(kBlock, task.length - first);
      const Index keys = first + queries;
      const Tensor weights = task.dots.block(0, 0, queries, keys);
      serial_gemm(task.rows(inputs.q, first, queries), transposed(task.rows(inputs.k, 0, keys)), {weights});
      for (Index r = 0; r < queries; ++r) {
        kernel.weigh(first + r, weights.row<float>(r));
        clear_past_diagonal(weights, r, first + r);
      }
      serial_gemm(weights, task.rows(inputs.v, 0, keys), {task.rows(out, first, queries)});
    }
  });
}

template <class Weighting>
void attend_backward_cpu(Device& device, const AttentionInputs& inputs, const Weighting& weighting,
                         const AttentionGradients& gradients) {
  for (const Heads& result : {gradients.dq, gradients.dk, gradients.dv}) {
    clear_padding(inputs, result);
  }
  for_each_task(device, inputs, [&](const Task& task) {
    RowKernel<Weighting> kernel(weighting, task);
    clear(task.rows(gradients.dk, 0, task.length));
    clear(task.rows(gradients.dv, 0, task.length));
    for (Index first = 0; first < task.length; first += kBlock) {
      const Index queries = std::min(kBlock, task.length - first);
      const Index keys = first + queries;
      const Tensor q = task.rows(inputs.q, first, queries);
      const Tensor d_out = task.rows(gradients.d_out, first, queries);
      const Tensor weights = task.dots.block(0, 0, queries, keys);
      const Tensor d_dots = task.d_weights.block(0, 0, queries, keys);
      serial_gemm(q, transposed(task.rows(inputs.k, 0, keys)), {weights});
      serial_gemm(d_out, transposed(task.rows(inputs.v, 0, keys)), {d_dots});
      for (Index r = 0; r < queries; ++r) {
        kernel.slopes(first + r, weights.row<float>(r), d_dots.row<float>(r));
        clear_past_diagonal(weights, r, first + r);
        clear_past_diagonal(d_dots, r, first + r);
      }
      serial_gemm(d_dots, task.rows(inputs.k, 0, keys), {task.rows(gradients.dq, first, queries)});
      serial_gemm(transposed(d_dots), q, {task.rows(gradients.dk, 0, keys), true});
      serial_gemm(transposed(weights), d_out, {task.rows(gradients.dv, 0, keys), true});
    }
    kernel.finish_backward();
  });
}

template void attend_cpu(Device&, const AttentionInputs&, const BiasedSilu&, const Heads&);
template void attend_cpu(Device&, const AttentionInputs&, const CausalSoftmax&, const Heads&);
template void attend_backward_cpu(Device&, const AttentionInputs&, const BiasedSilu&, const AttentionGradients&);
template void attend_backward_cpu(Device&, const AttentionInputs&, const CausalSoftmax&, const AttentionGradients&);

}  // namespace shoal::detail
