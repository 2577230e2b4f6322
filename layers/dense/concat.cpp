#include "shoal/layers/dense/concat.h"

#include "shoal/framework/reduce.h"

namespace shoal {
namespace {

class Concat final : public Layer {
 public:
  explicit Concat(Setup& setup) {
    Index width = 0;
    for (int input = 0; input < setup.input_count(); ++input) {
      parts_.push_back({width, width + setup.input_width(input)});
      width = parts_.back().end;
    }
    setup.require(width <= kMostWidth, "the output would have width {}, and the limit is {}", width,
                  kMostWidth);
    setup.output(width);
  }

  void forward(const Pass& pass) override {
    for (int input = 0; input < count_of(parts_); ++input) {
      copy_tensor(pass.device(), pass.input(input), {part_of(pass.output(), input)});
    }
  }

  void backward(const Pass& pass) override {
    for (int input = 0; input < count_of(parts_); ++input) {
      copy_tensor(pass.device(), part_of(pass.output_grad(), input), pass.grad(input));
    }
  }

 private:
  Tensor part_of(const Tensor& whole, int input) const {
    return whole.columns(parts_[input].begin, parts_[input].size());
  }

  std::vector<Extent> parts_;
};

}  // namespace

Value make_concat(LayerSpec& spec) {
  return spec.add<Concat>();
}

}  // namespace shoal
