#include "shoal/framework/launch_packs.h"
#include "shoal/framework/launch_parts.h"
#include "shoal/layers/dense/concat.h"

namespace shoal {
namespace {

struct CopyPacks {
  Tensor from;
  GradTensor to;

  SHOAL_HOST_DEVICE Index across() const { return ceil_div(from.cols, Pack::kSize); }

  SHOAL_HOST_DEVICE void operator()(Index pack) const {
    const Index r = quotient(pack, across());
    const Index c = (pack - r * across()) * Pack::kSize;
    store(to, r, c, load(from, r, c));
  }
};

void plan_copy(const Tensor& from, const GradTensor& to, Parts<CopyPacks>& copies) {
  if (from.data != to.tensor.data) {
    const CopyPacks copy{from, to};
    copies.add(from.rows * copy.across(), copy);
  }
}

class Concat final : public Layer {
 public:
  explicit Concat(Setup& setup) {
    setup.works_on_any_rows();
    Index width = 0;
    for (int input = 0; input < setup.input_count(); ++input) {
      bool repeats = false;
      for (int earlier = 0; earlier < input; ++earlier) {
        repeats = repeats || setup.input(earlier) == setup.input(input);
      }
      parts_.push_back({{width, width + setup.input_width(input)}, repeats});
      width = parts_.back().columns.end;
    }
    setup.require(width <= kMostWidth, "the output would have width {}, and the limit is {}", width,
                  kMostWidth);
    setup.output(width);
    setup.joins_inputs();
    setup.spelled_as("concat");
    setup.splits({.linearity = Signature::Linearity::in_all});
  }

  void forward(const Pass& pass) override {
    Parts<CopyPacks> copies;
    for (int input = 0; input < count_of(parts_); ++input) {
      plan_copy(pass.input(input), {part_of(pass.output(), input)}, copies);
    }
    for_each(pass.device(), copies);
  }

  void backward(const Pass& pass) override {
    Parts<CopyPacks> copies;
    for (int input = 0; input < count_of(parts_); ++input) {
      // Copies that run together must not add to one gradient.
      if (parts_[input].repeats) {
        for_each(pass.device(), std::exchange(copies, {}));
      }
      if (pass.needs_grad(input)) {
        plan_copy(part_of(pass.output_grad(), input), pass.grad(input), copies);
      }
    }
    for_each(pass.device(), copies);
  }

 private:
  struct Part {
    Extent columns;
    bool repeats = false;  // An earlier input.
  };

  Tensor part_of(const Tensor& whole, int input) const {
    return whole.columns(parts_[input].columns.begin, parts_[input].columns.size());
  }

  std::vector<Part> parts_;
};

struct SliceBackward {
  Tensor dy;
  Index first;
  GradTensor dx;

  SHOAL_HOST_DEVICE void operator()(Index r, Index c) const {
    dx.put(r, c, c >= first && c < first + dy.cols ? dy(r, c - first) : 0);
  }
};

class Slice final : public Layer {
 public:
  Slice(Setup& setup, Extent columns) : columns_(columns) {
    setup.works_on_any_rows();
    setup.expect_inputs(1);
    setup.require(columns.end <= setup.input_width(0), "first + width is {}, but '{}' has width {}",
                  columns.end, setup.input_name(0), setup.input_width(0));
    setup.output(columns.size(), setup.widest_input_type());
  }

  void forward(const Pass& pass) override {
    Parts<CopyPacks> copy;
    plan_copy(pass.input(0).columns(columns_.begin, columns_.size()), {pass.output()}, copy);
    for_each(pass.device(), copy);
  }

  void backward(const Pass& pass) override {
    const GradTensor dx = pass.grad(0);
    for_each(pass.device(), dx.tensor.rows, dx.tensor.cols,
             SliceBackward{pass.output_grad(), columns_.begin, dx});
  }

 private:
  Extent columns_;
};

}  // namespace

Value make_concat(LayerSpec& spec) {
  return spec.add<Concat>();
}

Value make_slice(LayerSpec& spec) {
  const Index first = spec.options.integer("first", 0, {0, kMostWidth});
  return spec.add<Slice>(Extent{first, first + spec.options.integer("width", {}, {1, kMostWidth})});
}

Value joined_inputs(const LayerSpec& spec) {
  const Value first = spec.inputs.front();
  const bool is_ready =
      spec.inputs.size() == 1 && spec.graph.info(first).type == spec.graph.settings().compute_type;
  return is_ready ? first : spec.add_part<Concat>("inputs", spec.inputs);
}

}  // namespace shoal
