#include "shoal/layers/dense/concat.h"
#include "shoal/layers/dense/interactions.h"
#include "shoal/layers/dense/row_norms.h"

namespace shoal {
namespace {

// The rows of a matrix, each as several vectors.
struct Vectors {
  Tensor all;
  Index dim;

  SHOAL_HOST_DEVICE Index count() const { return quotient(all.cols, dim); }
  SHOAL_HOST_DEVICE Tensor operator[](Index i) const { return all.columns(i * dim, dim); }
};

Index count_vectors(Setup& setup, Index dim) {
  setup.works_on_any_rows();
  const Index width = setup.input_width(0);
  setup.require(width % dim == 0 && width >= 2 * dim,
                "the inputs have width {} together, which is not two or more vectors of dim = {}", width,
                dim);
  setup.keep_input(0);
  return width / dim;
}

// Where the pairs (i, 0), (i, 1) ... begin.
SHOAL_HOST_DEVICE Index first_pair(Index i) {
  return i * (i - 1) / 2;
}

// A call has one vector of one row.
struct DotsForward {
  Vectors x;
  Tensor y;

  SHOAL_HOST_DEVICE void operator()(Index call, PackLanes lanes) const {
    const Index r = quotient(call, x.count());
    const Index i = call - r * x.count();
    for (Index j = 0; j < i; ++j) {
      const float dot = dot_rows(x[i], r, x[j], r, lanes);
      if (lanes.leader()) {
        y.set(r, first_pair(i) + j, dot);
      }
    }
  }
};

struct DotsBackward {
  Vectors x, dx;
  bool accumulate;
  Tensor dy;

  SHOAL_HOST_DEVICE void operator()(Index call, PackLanes lanes) const {
    const Index count = x.count();
    const Index r = quotient(call, count);
    const Index i = call - r * count;
    lanes.each(x.dim, [&](Index c) {
      Pack sum;
      for (Index j = 0; j < count; ++j) {
        if (j != i) {
          sum = sum + dy(r, first_pair(larger(i, j)) + smaller(i, j)) * load(x[j], r, c);
        }
      }
      store(GradTensor{dx[i], accumulate}, r, c, sum);
    });
  }
};

class DotInteraction final : public Layer {
 public:
  DotInteraction(Setup& setup, Index dim) : dim_(dim), count_(count_vectors(setup, dim)) {
    setup.require(first_pair(count_) <= kMostWidth, "{} vectors have {} pairs, and the limit is {}", count_,
                  first_pair(count_), kMostWidth);
    setup.output(first_pair(count_));
  }

  void forward(const Pass& pass) override {
    const Tensor y = pass.output();
    for_packed_rows(pass.device(), y.rows * count_, DotsForward{{pass.input(0), dim_}, y});
  }

  void backward(const Pass& pass) override {
    const GradTensor dx = pass.grad(0);
    for_packed_rows(
        pass.device(), dx.tensor.rows * count_,
        DotsBackward{{pass.input(0), dim_}, {dx.tensor, dim_}, dx.accumulate, pass.output_grad()});
  }

 private:
  Index dim_;
  Index count_;
};

struct MachineForward {
  Vectors x;
  Tensor y;

  // Each vector meets the sum of those before it, which does not cancel as a difference of squares would.
  SHOAL_HOST_DEVICE void operator()(Index r, PackLanes lanes) const {
    const Index count = x.count();
    const float total = lanes.sum(x.dim, [&](Index c) {
      Pack earlier;
      Pack products;
      for (Index i = 0; i < count; ++i) {
        const Pack vector = load(x[i], r, c);
        products = products + earlier * vector;
        earlier = earlier + vector;
      }
      return products;
    });
    if (lanes.leader()) {
      y.set(r, 0, total);
    }
  }
};

struct MachineBackward {
  Vectors x, dx;
  bool accumulate;
  Tensor dy;

  SHOAL_HOST_DEVICE void operator()(Index r, Index c) const {
    const Index count = x.count();
    Pack sum;
    for (Index i = 0; i < count; ++i) {
      sum = sum + load(x[i], r, c);
    }
    for (Index i = 0; i < count; ++i) {
      store(GradTensor{dx[i], accumulate}, r, c, dy(r, 0) * (sum - load(x[i], r, c)));
    }
  }
};

class FactorisationMachine final : public Layer {
 public:
  FactorisationMachine(Setup& setup, Index dim) : dim_(dim) {
    count_vectors(setup, dim);
    setup.output(1, DType::f32);
  }

  void forward(const Pass& pass) override {
    const Tensor y = pass.output();
    for_packed_rows(pass.device(), y.rows, MachineForward{{pass.input(0), dim_}, y});
  }

  void backward(const Pass& pass) override {
    const GradTensor dx = pass.grad(0);
    for_packs(pass.device(), dx.tensor.rows, dim_,
              MachineBackward{{pass.input(0), dim_}, {dx.tensor, dim_}, dx.accumulate, pass.output_grad()});
  }

 private:
  Index dim_;
};

struct SumForward {
  Tensor x, y;

  SHOAL_HOST_DEVICE void operator()(Index r, PackLanes lanes) const {
    const float total = lanes.sum(x.cols, [&](Index c) { return load(x, r, c); });
    if (lanes.leader()) {
      y.set(r, 0, total);
    }
  }
};

struct SumBackward {
  Tensor dy;
  GradTensor dx;

  SHOAL_HOST_DEVICE void operator()(Index r, Index c) const { store(dx, r, c, Pack(dy(r, 0))); }
};

class Sum final : public Layer {
 public:
  explicit Sum(Setup& setup) {
    setup.works_on_any_rows();
    setup.input_width(0);
    setup.output(1, DType::f32);
  }

  void forward(const Pass& pass) override {
    const Tensor y = pass.output();
    for_packed_rows(pass.device(), y.rows, SumForward{pass.input(0), y});
  }

  void backward(const Pass& pass) override {
    const GradTensor dx = pass.grad(0);
    for_packs(pass.device(), dx.tensor.rows, dx.tensor.cols, SumBackward{pass.output_grad(), dx});
  }
};

template <class Interaction>
Value make_interaction(LayerSpec& spec) {
  const Index dim = spec.options.integer("dim", {}, {1, kMostWidth});
  const std::vector<Value> inputs = std::exchange(spec.inputs, {joined_inputs(spec)});
  for (const Value input : inputs) {
    const ValueInfo& info = spec.graph.info(input);
    require(info.width % dim == 0, "{}: input '{}' has width {}, which is no multiple of dim = {}",
            spec.options.where(), info.name, info.width, dim);
  }
  return spec.add<Interaction>(dim);
}

}  // namespace

Value make_dot_interaction(LayerSpec& spec) {
  return make_interaction<DotInteraction>(spec);
}

Value make_fm(LayerSpec& spec) {
  return make_interaction<FactorisationMachine>(spec);
}

Value make_sum(LayerSpec& spec) {
  spec.inputs = {joined_inputs(spec)};
  return spec.add<Sum>();
}

}  // namespace shoal
