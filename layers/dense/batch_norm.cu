#include "shoal/comm/group.h"
#include "shoal/framework/launch_columns.h"
#include "shoal/framework/tensor_buffer.h"
#include "shoal/layers/dense/batch_norm.h"
#include "shoal/layers/dense/concat.h"

namespace shoal {
namespace {

// One row each, in fp32.
struct ColumnMoments {
  Tensor means, variances;
  float epsilon;

  SHOAL_HOST_DEVICE Pack inverse_deviations(Index c) const {
    Pack result = load(variances, 0, c).first(variances.cols - c);
    for (int i = 0; i < Pack::kSize; ++i) {
      result.values[i] = 1 / sqrtf(result.values[i] + epsilon);
    }
    return result;
  }

  SHOAL_HOST_DEVICE Pack normalize(const Tensor& x, Index r, Index c) const {
    return (load(x, r, c) - load(means, 0, c)) * inverse_deviations(c);
  }
};

struct MeanTerms {
  Tensor x;
  float share;

  SHOAL_HOST_DEVICE Pack operator()(Index r, Index c) const { return share * load(x, r, c); }
};

struct VarianceTerms {
  Tensor x, means;
  float share;

  SHOAL_HOST_DEVICE Pack operator()(Index r, Index c) const {
    const Pack deviation = load(x, r, c) - load(means, 0, c);
    return share * deviation * deviation;
  }
};

// A moving average whose weights add up to 1 from the first batch on, so that its start leaves no trace.
struct TrackMoments {
  ColumnMoments batch, running;
  Tensor weights;
  float momentum;
  float unbiasing;

  SHOAL_HOST_DEVICE void operator()(Index c) const {
    const float weight = weights(0, c) + momentum * (1 - weights(0, c));
    const float step = momentum / weight;
    weights.set(0, c, weight);
    running.means.set(0, c, (1 - step) * running.means(0, c) + step * batch.means(0, c));
    running.variances.set(0, c,
                          (1 - step) * running.variances(0, c) + step * unbiasing * batch.variances(0, c));
  }
};

struct Normalize {
  Tensor x;
  ColumnMoments moments;
  Tensor scale, shift, y;

  SHOAL_HOST_DEVICE void operator()(Index r, Index c) const {
    store(y, r, c, moments.normalize(x, r, c) * load(scale, 0, c) + load(shift, 0, c));
  }
};

struct ScaleTerms {
  Tensor x, dy;
  ColumnMoments moments;

  SHOAL_HOST_DEVICE Pack operator()(Index r, Index c) const {
    return load(dy, r, c) * moments.normalize(x, r, c);
  }
};

struct NormalizeBackward {
  Tensor x, dy;
  ColumnMoments moments;
  Tensor scale;
  Tensor slopes;  // Over all ranks: the gradient of the shift, and below it that of the scale.
  float share;
  Index live_rows;
  GradTensor dx;

  SHOAL_HOST_DEVICE void operator()(Index r, Index c) const {
    const Pack common = share * (load(slopes, 0, c) + moments.normalize(x, r, c) * load(slopes, 1, c));
    const Pack gradient = load(scale, 0, c) * moments.inverse_deviations(c) * (load(dy, r, c) - common);
    store(dx, r, c, r < live_rows ? gradient : Pack());
  }
};

class BatchNorm final : public Layer {
 public:
  BatchNorm(Setup& setup, float momentum, float epsilon)
      : ranks_(setup.graph().service<Group>().device()),
        momentum_(momentum),
        epsilon_(epsilon),
        width_(setup.input_width(0)),
        scale_(setup.parameter("scale", {width_}, {Initializer::Kind::ones})),
        shift_(setup.parameter("shift", {width_}, {})),
        means_(setup.statistic("running_mean", {width_})),
        variances_(setup.statistic("running_variance", {width_}, {Initializer::Kind::ones})),
        weights_(setup.statistic("running_weight", {width_})),
        slopes_(setup.graph().device()) {
    slopes_.resize(2, width_);
    setup.output(width_);
    setup.keep_input(0);
    setup.takes({.summed_for = [this](Index /*samples*/) {
      return 4 * padded(width_) * Index{sizeof(float)};
    }});
  }

  void forward(const Pass& pass) override {
    const ColumnMoments running{pass.statistic(means_), pass.statistic(variances_), epsilon_};
    if (pass.training()) {
      measure_batch(pass);
      const float rows = global_rows(pass);
      // One row says nothing about the variance.
      for_each(pass.device(), rows > 1 ? width_ : 0,
               TrackMoments{batch_moments(pass), running, pass.statistic(weights_), momentum_,
                            rows / larger(rows - 1, 1.0F)});
    }
    for_packs(pass.device(), pass.tokens(), width_,
              Normalize{pass.input(0), pass.training() ? batch_moments(pass) : running, pass.master(scale_),
                        pass.master(shift_), pass.output()});
  }

  void backward(const Pass& pass) override {
    Device& device = pass.device();
    const Index live = pass.jagged().samples;
    const Tensor x = pass.input(0);
    const Tensor dy = pass.output_grad();
    const Tensor slopes = slopes_.view();
    slopes_.clear();
    add_column_sums(device, dy.slice(0, live), slopes.row<float>(0));
    add_column_sums(device, live, ScaleTerms{x, dy, batch_moments(pass)}, slopes.slice(1, 1));
    copy_tensor(device, slopes.slice(0, 1), pass.grad(shift_));
    copy_tensor(device, slopes.slice(1, 1), pass.grad(scale_));
    sum_over_ranks(slopes);
    for_packs(device, x.rows, width_,
              NormalizeBackward{x, dy, batch_moments(pass), pass.master(scale_), slopes,
                                1 / global_rows(pass), live, pass.grad(0)});
  }

 private:
  static float global_rows(const Pass& pass) { return static_cast<float>(pass.slice().micro_batch.size()); }

  ColumnMoments batch_moments(const Pass& pass) const {
    const Tensor& rows = moments_[pass].view();
    return {rows.slice(0, 1), rows.slice(1, 1), epsilon_};
  }

  void sum_over_ranks(const Tensor& sums) const {
    ranks_.all_reduce(sums.data, sums.rows * sums.stride, DType::f32, Reduction::sum);
  }

  // In two passes, since the mean of squares less the square of the mean cancels.
  void measure_batch(const Pass& pass) {
    const Index live = pass.jagged().samples;
    const float share = 1 / global_rows(pass);
    moments_.of(pass, pass.device()).resize(2, width_);
    moments_[pass].clear();
    const ColumnMoments moments = batch_moments(pass);
    add_column_sums(pass.device(), live, MeanTerms{pass.input(0), share}, moments.means);
    sum_over_ranks(moments.means);
    add_column_sums(pass.device(), live, VarianceTerms{pass.input(0), moments.means, share},
                    moments.variances);
    sum_over_ranks(moments.variances);
  }

  Communicator& ranks_;
  float momentum_;
  float epsilon_;
  Index width_;
  const Parameter& scale_;
  const Parameter& shift_;
  const Parameter& means_;
  const Parameter& variances_;
  const Parameter& weights_;
  BySlot<TensorBuffer> moments_;
  TensorBuffer slopes_;
};

}  // namespace

Value make_batch_norm(LayerSpec& spec) {
  const auto momentum = static_cast<float>(spec.options.number("momentum", 0.1, {1e-6, 1}));
  const auto epsilon = static_cast<float>(spec.options.number("epsilon", 1e-5, {1e-30, 1}));
  spec.inputs = {joined_inputs(spec)};
  return spec.add<BatchNorm>(momentum, epsilon);
}

}  // namespace shoal
