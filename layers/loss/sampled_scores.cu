#include "shoal/framework/launch.h"
#include "shoal/layers/loss/sampled_scores.h"

namespace shoal {
namespace {

struct ScoreToken {
  SampledScores job;

  SHOAL_HOST_DEVICE void operator()(Index t, Lanes lanes) const {
    const std::int32_t* choice = job.choices_of + t * job.choices;
    float* slopes = job.slopes + t * job.choices;
    const Index width = job.queries.cols;
    const Index choices = choice[0] == kNone ? 0 : job.choices;

    float top = -INFINITY;
    for (Index r = 0; r < choices; ++r) {
      float logit = -INFINITY;
      if (choice[r] != kNone) {
        logit = job.inverse_temperature *
                lanes.sum(width, [&](Index c) { return job.queries(t, c) * job.items(choice[r], c); });
      }
      top = larger(top, logit);
      if (lanes.leader()) {
        slopes[r] = logit;
      }
    }
    lanes.meet();
    const float sum = lanes.sum(choices, [&](Index r) { return exponential(slopes[r] - top); });
    const float share = job.facts->inverse_tokens;
    if (lanes.leader()) {
      job.losses[t] = choices == 0 ? 0.0F : share * (logf(sum) + (top - slopes[0]));
    }
    lanes.each(choices, [&](Index r) {
      slopes[r] =
          share * job.inverse_temperature * (exponential(slopes[r] - top) / sum - (r == 0 ? 1.0F : 0.0F));
    });
    lanes.meet();
    lanes.each(width, [&](Index c) {
      float gradient = 0;
      for (Index r = 0; r < choices; ++r) {
        gradient += choice[r] == kNone ? 0.0F : slopes[r] * job.items(choice[r], c);
      }
      job.d_queries.put(t, c, gradient);
    });
  }
};

}  // namespace

void score_samples(Device& device, bool tuned, const SampledScores& scores) {
  if (scores.queries.rows == 0) {
    return;
  }
  if (tuned && !device.is_cuda()) {
    detail::score_samples_cpu(device, scores);
    return;
  }
#if SHOAL_HAS_CUDA
  if (tuned && detail::score_samples_cuda(device, scores)) {
    return;
  }
#endif
  for_rows(device, scores.queries.rows, ScoreToken{scores});
}

}  // namespace shoal
