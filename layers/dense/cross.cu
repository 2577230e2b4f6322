#include "shoal/framework/gemm.h"
#include "shoal/framework/launch_columns.h"
#include "shoal/layers/dense/concat.h"
#include "shoal/layers/dense/cross.h"
#include "shoal/layers/dense/cross_epilogues.h"

namespace shoal {
namespace {

// All layers are one node, since a product of one layer's backward goes into the element-wise work of the
// next. At low rank it splits by columns, and the ranks sum only the thin products.
class Cross final : public Layer {
 public:
  Cross(Setup& setup, Index layers, Index rank) : is_thin_(rank > 0) {
    setup.works_on_any_rows();
    const Index width = setup.input_width(0);
    for (Index number = 0; number < layers; ++number) {
      const auto matrix = [&](std::string_view part, Index from, Index to, std::string labels) {
        Parameter& weight = setup.parameter(fmt::format("{}.{}.weight", number, part), {from, to},
                                            Initializer::xavier_uniform(from, to));
        weight.is_overwritten = true;
        weight.labels = std::move(labels);
        return &weight;
      };
      Level& level = levels_.emplace_back(Level{TensorBuffer(setup.graph().device())});
      if (is_thin_) {
        level.down = matrix("down", width, rank, {'c', Labels::kWhole});
        level.thin = setup.scratch(rank, Lifetime::saved);
        level.d_thin = setup.scratch(rank, Lifetime::backward);
      }
      level.up =
          is_thin_ ? matrix("up", rank, width, {Labels::kWhole, 'c'}) : matrix("full", width, width, {});
      Parameter& bias = setup.parameter(fmt::format("{}.bias", number), {width}, {});
      bias.labels = std::string{'c'};
      level.bias = &bias;
      level.mixed = setup.split_scratch(width, Lifetime::saved);
      level.d_mixed = setup.split_scratch(width, Lifetime::backward);
      level.x = number > 0 ? setup.split_scratch(width, Lifetime::saved) : Scratch{};
    }
    dy_ = layers > 2 ? setup.split_scratch(width, Lifetime::backward) : Scratch{};
    setup.output(width);
    setup.costs({static_cast<double>(layers * width * (is_thin_ ? 2 * rank : width))});
    setup.keep_input(0);
    if (is_thin_ && setup.tensor_ranks() > 1) {
      setup.splits({.inputs = "c", .output = 'c', .preferred = 'c'});
      setup.takes({.joined = {layers, Placement::partial(), rank, setup.graph().settings().compute_type}});
      forward_term_ = setup.scratch(rank, Lifetime::forward);
      backward_term_ = setup.scratch(rank, Lifetime::backward);
    }
  }

  void forward(const Pass& pass) override {
    Device& device = pass.device();
    for (std::size_t number = 0; number < levels_.size(); ++number) {
      const Level& level = levels_[number];
      const Tensor x = input_of(pass, number);
      const Tensor mixed = pass.scratch(level.mixed);
      const Tensor y = number + 1 < levels_.size() ? input_of(pass, number + 1) : pass.output();
      if (is_thin_) {
        find_thin(pass, x, pass.weight(*level.down), forward_term_, level.thin);
      }
      const CrossForward epilogue{{pass.input(0), x}, pass.master(*level.bias), mixed, y};
      if (!fuse(pass, input_of_up(pass, number), *level.up, epilogue)) {
        gemm(device, input_of_up(pass, number), pass.weight(*level.up), {mixed});
        for_packs(device, y.rows, y.cols, AfterProduct<CrossForward>{mixed, epilogue});
      }
    }
  }

  void backward(const Pass& pass) override {
    for (std::size_t number = levels_.size(); number-- > 0;) {
      const Level& level = levels_[number];
      pass_gate(pass, number);
      if (is_thin_) {
        find_thin(pass, pass.scratch(level.d_mixed), transposed(pass.weight(*level.up)), backward_term_,
                  level.d_thin);
      }
      pass.beside([&] { find_weight_gradients(pass, number); });
    }
    const Level& lowest = levels_.front();
    const Tensor d_first = pass.grad(0).tensor;
    if (!fuse(pass, slope_of(pass, lowest), entry_of(lowest), AddProduct{{d_first}})) {
      gemm(pass.device(), slope_of(pass, lowest), transposed(pass.weight(entry_of(lowest))), {d_first, true});
    }
  }

 private:
  struct Level {
    TensorBuffer bias_runs;
    const Parameter* down = nullptr;
    const Parameter* up = nullptr;  // At full rank, all of W.
    const Parameter* bias = nullptr;
    Scratch x, thin, d_thin, mixed, d_mixed;
  };

  static void find_thin(const Pass& pass, const Tensor& wide, const Operand& weight, Scratch term,
                        Scratch sum) {
    const Tensor thin = pass.scratch(sum);
    if (!pass.split().exists()) {
      gemm(pass.device(), wide, weight, {thin});
      return;
    }
    gemm(pass.device(), wide, weight, {pass.scratch(term)});
    pass.links().reshard(Placement::partial(), Placement::replicate(), thin.cols, pass.scratch(term), {thin});
  }

  Tensor input_of(const Pass& pass, std::size_t number) const {
    return number > 0 ? pass.scratch(levels_[number].x) : pass.input(0);
  }

  Tensor input_of_up(const Pass& pass, std::size_t number) const {
    return is_thin_ ? pass.scratch(levels_[number].thin) : input_of(pass, number);
  }

  // The matrix that a level's x is multiplied by, and the gradient of that product.
  const Parameter& entry_of(const Level& level) const { return is_thin_ ? *level.down : *level.up; }
  Tensor slope_of(const Pass& pass, const Level& level) const {
    return pass.scratch(is_thin_ ? level.d_thin : level.d_mixed);
  }

  // False if it has done nothing. A deeper product is bound by arithmetic, where cuBLASLt is the faster.
  template <class... Arguments>
  static bool fuse([[maybe_unused]] const Pass& pass, [[maybe_unused]] const Tensor& a,
                   [[maybe_unused]] const Parameter& b, [[maybe_unused]] Arguments&&... epilogue) {
#if SHOAL_HAS_CUDA
    constexpr Index kDeepest = 1024;
    if (pass.tuned() && a.type == DType::bf16 && a.rows > 0 && a.cols <= kDeepest && is_hopper()) {
      fuse_on_hopper(pass.device(), a, pass.weight(b), std::forward<Arguments>(epilogue)...);
      return true;
    }
#endif
    return false;
  }

  // From the gradient of a level's output, which is completed here, to those of x0 and of the level's
  // product.
  void pass_gate(const Pass& pass, std::size_t number) {
    Level& level = levels_[number];
    const std::size_t levels_above = levels_.size() - 1 - number;
    const GradTensor d_first = pass.grad(0);
    const Tensor d_mixed = pass.scratch(level.d_mixed);
    const CrossBackward epilogue{
        {levels_above > 1 ? pass.scratch(dy_) : pass.output_grad(), pass.input(0), pass.scratch(level.mixed),
         d_first.accumulate || levels_above > 0 ? d_first.tensor : Tensor{}},
        levels_above > 0 && number > 0 ? pass.scratch(dy_) : Tensor{},
        d_mixed,
        d_first.tensor,
        number == 0 ? 1.0F : 0.0F};
    if (levels_above > 0) {
      const Level& above = levels_[number + 1];
      if (fuse(pass, slope_of(pass, above), entry_of(above), epilogue, level.bias_runs)) {
        return;
      }
      gemm(pass.device(), slope_of(pass, above), transposed(pass.weight(entry_of(above))), {d_mixed});
    }
    sum_runs(pass.device(), d_mixed.rows,
             AfterProduct<CrossBackward>{levels_above > 0 ? d_mixed : Tensor{}, epilogue},
             level.bias_runs.resize(run_count(d_mixed.rows), d_mixed.cols));
  }

  void find_weight_gradients(const Pass& pass, std::size_t number) const {
    const Level& level = levels_[number];
    gemm(pass.device(), transposed(input_of_up(pass, number)), pass.scratch(level.d_mixed),
         pass.grad(*level.up));
    if (is_thin_) {
      gemm(pass.device(), transposed(input_of(pass, number)), pass.scratch(level.d_thin),
           pass.grad(*level.down));
    }
    add_runs(pass.device(), level.bias_runs.view(), pass.gradient(*level.bias));
  }

  bool is_thin_;
  std::vector<Level> levels_;
  Scratch dy_;  // Of the outputs of the levels between the highest and the lowest, in turn.
  Scratch forward_term_, backward_term_;
};

}  // namespace

Value make_cross(LayerSpec& spec) {
  const Index layers = spec.options.integer("layers", 1, {1, 64});
  const Index rank = spec.options.integer("rank", 0, {0, kMostWidth});
  spec.inputs = {joined_inputs(spec)};
  return spec.add<Cross>(layers, rank);
}

}  // namespace shoal
