// A token's query stays in registers while its items stream past, a panel of columns at a time. The second
// sweep, for the gradient, finds them in the cache.
#include <algorithm>
#include <array>

#include "shoal/framework/parallel.h"
#include "shoal/framework/simd.h"
#include "shoal/layers/loss/sampled_scores.h"

namespace shoal::detail {
namespace {

constexpr Index kPanel = 8 * kMostRowVectors;
constexpr Index kLookAhead = 16;

struct Token {
  const SampledScores& job;
  Index t;
  const std::int32_t* choice = job.choices_of + t * job.choices;
  float* slopes = job.slopes + t * job.choices;

  // What is left out reads row 0, and its result is masked.
  const float* item(Index r, Index left) const { return job.items.row<float>(std::max(choice[r], 0)) + left; }

  template <Index kVectors>
  void add_dots(Index left, Index width) const {
    std::array<float, 8 * kVectors> panel{};
    std::copy_n(job.queries.row<float>(t) + left, width, panel.data());
    std::array<Float8, kVectors> query;
    for (Index v = 0; v < kVectors; ++v) {
      query[v] = load8(&panel[8 * v]);
    }
    const Index known = (job.queries.rows - t) * job.choices;  // Choices of this and later tokens.
    const auto products = [&](Index r) {
      const float* coming = item(std::min(r + kLookAhead, known - 1), left);
      for (Index v = 0; v < kVectors; v += 2) {
        __builtin_prefetch(coming + 8 * v);
      }
      const float* row = item(r, left);
      Float8 sum = query[0] * load8(row);
      for (Index v = 1; v < kVectors; ++v) {
        sum += query[v] * load8(row + 8 * v);
      }
      return sum;
    };
    Index r = 0;
    for (; r + 8 <= job.choices; r += 8) {
      const Float8 dots = sum_each({products(r), products(r + 1), products(r + 2), products(r + 3),
                                    products(r + 4), products(r + 5), products(r + 6), products(r + 7)});
      store8(slopes + r, load8(slopes + r) + dots);
    }
    for (; r < job.choices; ++r) {
      slopes[r] += sum8(products(r));
    }
  }

  template <Index kVectors>
  void put_gradient(Index left, Index width) const {
    std::array<Float8, kVectors> sums{};
    for (Index r = 0; r < job.choices; ++r) {
      const float* row = item(r, left);
      for (Index v = 0; v < kVectors; ++v) {
        sums[v] += slopes[r] * load8(row + 8 * v);
      }
    }
    std::array<float, 8 * kVectors> panel;
    for (Index v = 0; v < kVectors; ++v) {
      store8(&panel[8 * v], sums[v]);
    }
    for (Index c = 0; c < width; ++c) {
      job.d_queries.put(t, left + c, panel[c]);
    }
  }

  // Turns the dots into their gradients, and returns the loss.
  float softmax() const {
    const float sharpness = job.inverse_temperature;
    const float target = slopes[0];
    float top = target;
#pragma omp simd reduction(max : top)
    for (Index r = 0; r < job.choices; ++r) {
      slopes[r] = choice[r] == kNone ? -INFINITY : slopes[r];
      top = larger(top, slopes[r]);
    }
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (Index r = 0; r < job.choices; ++r) {
      slopes[r] = exponential(sharpness * (slopes[r] - top));
      sum += slopes[r];
    }
    const float share = job.facts->inverse_tokens;
    const float scale = share * sharpness / sum;
    for (Index r = 0; r < job.choices; ++r) {
      slopes[r] *= scale;
    }
    slopes[0] -= share * sharpness;
    return share * (logf(sum) + sharpness * (top - target));
  }

  template <class Sweep>
  void for_panels(const Sweep& sweep) const {
    for (Index left = 0; left < job.queries.cols; left += kPanel) {
      const Index width = std::min(kPanel, job.queries.cols - left);
      with_vector_count(ceil_div(width, 8), [&](auto vectors) { sweep(vectors, left, width); });
    }
  }

  void run() const {
    if (choice[0] == kNone) {
      job.losses[t] = 0;
      for (Index c = 0; c < job.queries.cols; ++c) {
        job.d_queries.put(t, c, 0);
      }
      return;
    }
    std::fill_n(slopes, job.choices, 0.0F);
    for_panels([&](auto vectors, Index left, Index width) { add_dots<vectors()>(left, width); });
    job.losses[t] = softmax();
    for_panels([&](auto vectors, Index left, Index width) { put_gradient<vectors()>(left, width); });
  }
};

}  // namespace

void score_samples_cpu(Device& device, const SampledScores& scores) {
  parallel_ranges(device, scores.queries.rows, 32, [scores](Index begin, Index end) {
    for (Index t = begin; t < end; ++t) {
      Token{scores, t}.run();
    }
  });
}

}  // namespace shoal::detail
