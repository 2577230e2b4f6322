// The weightings as the tensor-core kernels evaluate them. Results are rounded to bf16 anyway, so the
// hardware's approximate logarithm and tanh serve.
#pragma once

#include "shoal/framework/tiles_cuda.h"
#include "shoal/layers/sequence/weighting.h"

namespace shoal::tiles {

__device__ inline int fast_bucket(const BiasedSilu::Query& query, const BiasedSilu::Key& key) {
  constexpr float kBucketsInOctave = 0.69314718F / BiasedSilu::kBucketWidth;
  const float gap = fmaxf(fabsf(static_cast<float>(query.time - key.time)), 1.0F);
  float octaves;
  asm("lg2.approx.ftz.f32 %0, %1;" : "=f"(octaves) : "f"(gap));
  return min(static_cast<int>(octaves * kBucketsInOctave), BiasedSilu::kTimeBuckets - 1);
}

__device__ inline Slope fast_slope(const BiasedSilu& weighting, const BiasedSilu::Query& query,
                                   const BiasedSilu::Key& key, float dot, float d_weight) {
  const float score = dot + __ldg(weighting.position_bias + weighting.offset(query, key)) +
                      __ldg(weighting.time_bias + fast_bucket(query, key));
  const float s = fast_sigmoid(score);
  const float scaled = s * weighting.inverse_length;
  return {score * scaled, d_weight * scaled * (1.0F + score * (1.0F - s))};
}

__device__ inline Slope fast_slope(const MaskedSilu& weighting, MaskedSilu::Query /*query*/,
                                   MaskedSilu::Key /*key*/, float dot, float d_weight) {
  const float score = weighting.alpha * dot;
  const float s = fast_sigmoid(score);
  const float scaled = s * weighting.inverse_length;
  return {score * scaled, weighting.alpha * d_weight * scaled * (1.0F + score * (1.0F - s))};
}

__device__ inline Slope fast_slope(const CausalSoftmax& softmax, const CausalSoftmax::Query& query,
                                   const CausalSoftmax::Key& key, float dot, float d_weight) {
  return softmax.slope(query, key, dot, d_weight);
}

// Takes a warp's gradients of the dot products, 16 keys at a time. Only HSTU has parameters there.
template <class Weighting>
struct BiasCollector {
  struct Shared {};

  __device__ BiasCollector(const Weighting& /*weighting*/, Shared& /*shared*/) {}
  __device__ void add_pair(int /*half*/, const typename Weighting::Query& /*query*/,
                           const typename Weighting::Key& /*key*/, float /*d_dot*/) {}
  __device__ void add_slab(const Sums<16>& /*d_dots*/, int /*first_query*/, int /*first_key*/) {}
  __device__ void finish() {}
};

template <>
class BiasCollector<BiasedSilu> {
 public:
  // Each row is shifted so that a diagonal becomes a column.
  struct Shared {
    float skewed[kThreads / 32][kWarpRows][33];
  };

  __device__ BiasCollector(const BiasedSilu& weighting, Shared& shared)
      : by_position_(weighting.position_sums(blockIdx.x * 4 + warp())),
        by_time_(by_position_ + weighting.max_length),
        max_length_(weighting.max_length),
        skewed_(shared.skewed[warp()]) {
    for (int r = 0; r < kWarpRows; ++r) {
      skewed_[r][lane()] = 0;
    }
    __syncwarp();
  }

  // Along a row the gap only shrinks, so a thread meets each bucket in one run and adds it once.
  __device__ void add_pair(int half, const BiasedSilu::Query& query, const BiasedSilu::Key& key,
                           float d_dot) {
    const int bucket = fast_bucket(query, key);
    if (bucket != run_bucket_[half]) {
      by_time_[run_bucket_[half]].add(run_sum_[half]);
      run_bucket_[half] = bucket;
      run_sum_[half] = 0;
    }
    run_sum_[half] += d_dot;
  }

  __device__ void add_slab(const Sums<16>& d_dots, int first_query, int first_key) {
#pragma unroll
    for (int block = 0; block < 2; ++block) {
#pragma unroll
      for (int element = 0; element < 4; ++element) {
        const int r = own_row(element / 2) % kWarpRows;
        skewed_[r][own_column(block, element) - r + kWarpRows - 1] = d_dots.block[block][element];
      }
    }
    __syncwarp();
    float diagonal = 0;
#pragma unroll
    for (int r = 0; r < kWarpRows; ++r) {
      diagonal += skewed_[r][lane()];
    }
    __syncwarp();
    const int offset = max_length_ - 1 + first_key - first_query + lane() - (kWarpRows - 1);
    if (offset >= 0 && offset < max_length_) {
      by_position_[offset].add(diagonal);
    }
  }

  __device__ void finish() {
    by_time_[run_bucket_[0]].add(run_sum_[0]);
    by_time_[run_bucket_[1]].add(run_sum_[1]);
  }

 private:
  ExactSum* by_position_;
  ExactSum* by_time_;
  int max_length_;
  float (*skewed_)[33];
  int run_bucket_[2] = {};
  float run_sum_[2] = {};
};

}  // namespace shoal::tiles
